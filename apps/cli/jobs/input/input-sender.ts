import { PassThrough, type Readable } from 'node:stream';
import type { BerthClient } from '#client';
import { BerthError } from '#contracts';
import { openInput, type InputKind } from './source.js';

/** Streams our standard input to a job. */
export class InputSender {
  /** Rejects if the input cannot be read or delivered. A task may end without reading it all, as a local one may. */
  readonly done: Promise<void>;
  private readonly source: Readable;
  private readonly passed = new PassThrough();
  private readonly stopping = new AbortController();
  private hasRead = false;

  constructor(
    client: BerthClient,
    job: string,
    private readonly kind: InputKind,
  ) {
    this.source = openInput(kind);
    this.source
      .on('error', ({ message }) =>
        this.passed.destroy(new BerthError('failed', `cannot read it: ${message}`)),
      )
      .once('data', () => (this.hasRead = true))
      .pipe(this.passed);
    this.done = client.writeInput(job, this.passed, { signal: this.stopping.signal }).then(
      () => undefined,
      (error: Error) => {
        if (!this.stopping.signal.aborted) throw error;
      },
    );
  }

  /** For leaving the job to itself. Gives false if an end now would cut data short. */
  async end(): Promise<boolean> {
    if (this.hasRead && this.kind !== 'terminal' && !this.source.readableEnded) return false;
    this.source.unpipe(this.passed);
    if (!this.passed.writableEnded) this.passed.end();
    await this.done;
    return true;
  }

  stop(): void {
    this.stopping.abort();
    this.source.destroy();
  }
}
