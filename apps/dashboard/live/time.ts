import { createContext, use } from 'react';
import type { BerthClient } from '#client';
import { Store, useStore } from './store.js';

/** gcs's time, by which deadlines pass. The browser's own may be anything. */
const clock = new Store(Date.now());
let aheadMs = 0;
setInterval(() => clock.set(Date.now() - aheadMs), 1000);

export async function setClock(client: BerthClient, signal: AbortSignal): Promise<void> {
  const { atMs } = await client.query('moment.find', {}, { signal, retryForMs: 0 });
  aheadMs = Date.now() - atMs;
  clock.set(atMs);
}

/** Set where the page shows the past. */
export const PastMoment = createContext<number | undefined>(undefined);

export function useNowMs(): number {
  const nowMs = useStore(clock);
  return use(PastMoment) ?? nowMs;
}

export function sleep(durationMs: number): Promise<void> {
  return new Promise((resolve) => setTimeout(resolve, durationMs));
}

/** A browser opens six connections to a server for all its tabs, so a hidden tab must not keep one waiting. */
export async function untilVisible(): Promise<void> {
  if (document.hidden)
    await new Promise((resolve) => document.addEventListener('visibilitychange', resolve, { once: true }));
}
