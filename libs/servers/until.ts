import { setTimeout as sleep } from 'node:timers/promises';
import { BerthError } from '#contracts';

const FIRST_PAUSE_MS = 10;
const USUAL_PAUSE_MS = 50;
const LONGEST_PAUSE_MS = 200;
/** A long wait asks less often, since asking slows what it waits for. It still ends at most this much later. */
const LATENESS = 0.1;

type Falsy = false | undefined | null | 0 | '';
export type Condition<T> = () => T | Falsy | Promise<T | Falsy>;

/** The condition's first truthy value, or nothing once the time is up. */
export async function holdsWithin<T>(timeoutMs: number, condition: Condition<T>): Promise<T | undefined> {
  const startMs = performance.now();
  for (let pauseMs = FIRST_PAUSE_MS; ; pauseMs = Math.min(pauseMs * 1.5, USUAL_PAUSE_MS)) {
    const value = await condition();
    if (value) return value;
    const waitedMs = performance.now() - startMs;
    if (waitedMs >= timeoutMs) return undefined;
    await sleep(Math.max(pauseMs, Math.min(waitedMs * LATENESS, LONGEST_PAUSE_MS)));
  }
}

/** The condition's first truthy value. `awaited` completes "gave up waiting for …". */
export async function until<T>(
  condition: Condition<T>,
  awaited = String(condition),
  timeoutMs = 60_000,
): Promise<T> {
  const value = await holdsWithin(timeoutMs, condition);
  if (value) return value;
  throw new BerthError('timeout', `gave up waiting for ${awaited} after ${timeoutMs / 1000}s`);
}
