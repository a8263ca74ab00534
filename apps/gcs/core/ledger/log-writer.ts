import { BerthError, type Checked } from '#contracts';
import type { LogStore } from '../ports.js';

const MAX_WAITING = 64;

/** Stores output one write at a time, so that a reader's cursor never passes a chunk that is not yet visible. */
export class LogWriter {
  private latest: Promise<unknown> = Promise.resolve();
  private waiting = 0;

  constructor(private readonly logs: LogStore) {}

  async append(chunks: Checked<'logs.append'>['chunks']): Promise<void> {
    if (this.waiting >= MAX_WAITING) throw new BerthError('busy', 'too much output waits to be stored');
    this.waiting++;
    const written = this.latest.then(() => this.logs.append(chunks)).finally(() => this.waiting--);
    this.latest = written.catch(() => undefined);
    await written;
  }
}
