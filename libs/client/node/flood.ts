// V8 counts buffers towards its next full collection, and leaves a small heap little room before that. A flood of bytes
// then causes dozens a second, which take half of a process's time. So while one lasts, heaps may grow further.
import { setFlagsFromString } from 'node:v8';

const FLOOD_BYTES = 8 * 2 ** 20;
const PERIOD_MS = 1000;
const GROWTH_PERCENT = 400;
/** The flag holds for every thread, and a large heap has room enough. */
const LARGE_PROCESS_BYTES = 400 * 2 ** 20;

let passedBytes = 0;
let isFlooded = false;
let period: NodeJS.Timeout | undefined;

/** Only on a change, since any flag that is not the default voids V8's code cache. */
function setFlooded(flooded: boolean): void {
  if (flooded !== isFlooded) setFlagsFromString(`--heap-growing-percent=${flooded ? GROWTH_PERCENT : 0}`);
  isFlooded = flooded;
}

function endPeriod(): void {
  setFlooded(passedBytes >= FLOOD_BYTES && process.memoryUsage.rss() < LARGE_PROCESS_BYTES);
  passedBytes = 0;
  period = isFlooded ? period?.refresh() : undefined;
}

/** For each packet that a process passes on. */
export function notePassing(bytes: number): void {
  passedBytes += bytes;
  period ??= setTimeout(endPeriod, PERIOD_MS).unref();
}
