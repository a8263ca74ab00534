import { copyFileSync, existsSync, readFileSync, statSync, truncateSync } from 'node:fs';

export const LOG_BYTES = 8 * 2 ** 20;

/** Moves a full log to `<file>.1`. The writer appends, so it carries on at the start of the emptied file. */
export function rotateLog(file: string, limitBytes = LOG_BYTES): void {
  if ((statSync(file, { throwIfNoEntry: false })?.size ?? 0) <= limitBytes) return;
  try {
    copyFileSync(file, `${file}.1`);
  } finally {
    truncateSync(file);
  }
}

export function logTail(file: string, lines = 20): string {
  return existsSync(file) ? readFileSync(file, 'utf8').trimEnd().split('\n').slice(-lines).join('\n') : '';
}
