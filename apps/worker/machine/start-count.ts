import { constants, openSync, writeSync } from 'node:fs';
import { readText } from './read-text.js';

/** It is overwritten in place, which even a full disk allows. */
const RECORD_BYTES = 96;

/**
 * How many entries a journal has ever had, kept in a file of its own. A journal that was cut at the end of a line,
 * or replaced by an older copy, reads like a whole one, and only this shows that it is not.
 */
export class StartCount {
  private descriptor: number | undefined;

  constructor(private readonly path: string) {}

  /** Whether the file knows of starts that this journal lacks. */
  exceeds(journal: string, starts: number): boolean {
    const [storedJournal, storedStarts] = readText(this.path)?.trim().split(' ') ?? [];
    return !!storedJournal && (storedJournal !== journal || Number(storedStarts) > starts);
  }

  store(journal: string, starts: number): void {
    try {
      this.descriptor ??= openSync(this.path, constants.O_WRONLY | constants.O_CREAT, 0o600);
      writeSync(this.descriptor, `${journal} ${starts}\n`.padStart(RECORD_BYTES), 0);
    } catch {
      // A count that lags only misses a damage that the journal may never suffer.
    }
  }
}
