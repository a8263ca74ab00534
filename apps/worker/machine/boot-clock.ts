import { uptime } from 'node:os';
import { callThroughPerl } from './perl.js';

/** The kernel gives the uptime in hundredths of a second. */
const RESOLUTION_MS = 10;

/**
 * Reads the keepers' clock, which is CLOCK_BOOTTIME, and is never ahead of it. Node has it only as the uptime,
 * which some containers count from their own start, so the two are compared once.
 */
export function bootClock(perl: string): () => number {
  const uptimeMs = (): number => Math.round(uptime() * 1000);
  const beforeMs = uptimeMs();
  const keepersMs = Math.floor(Number(callThroughPerl(perl, ['clock']).stdout));
  const afterMs = uptimeMs() + RESOLUTION_MS;
  const offsetMs = keepersMs < beforeMs || keepersMs > afterMs ? keepersMs - afterMs : 0;
  return () => uptimeMs() + offsetMs;
}
