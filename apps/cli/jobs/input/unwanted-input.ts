import type { Readable } from 'node:stream';
import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import { BerthError, formatDuration } from '#contracts';
import { note } from '../../output/print.js';
import { isInPipeline } from './processes.js';
import { openInput } from './source.js';

/** For a pipe that was merely inherited, and may stay open and silent for ever. */
const GLANCE_MS = 20;
/** For a pipeline's first bytes: before an attached run goes ahead and watches, and before a detached one gives up. */
const MOMENT_MS = 1000;
const LONGEST_WAIT_MS = 10_000;

const ADVICE = 'name a file in the command, or add --no-stdin to leave it unread';

/** Standard input that no task can be given. Data on it is refused, since dropping it would pass for success. */
export class UnwantedInput {
  private readonly stream: Readable;
  /** Resolves once that is known. */
  private readonly hasData: Promise<boolean>;
  private isFed = false;
  private hasRead = false;

  /** `obstacle` is what cannot take input, such as "an array". */
  constructor(
    private readonly kind: 'pipe' | 'file',
    private readonly obstacle: string,
  ) {
    this.stream = openInput(kind);
    this.hasData = new Promise((resolve) => {
      const none = (): void => resolve(false);
      this.stream.once('end', none).once('close', none).on('error', none);
      this.stream.once('data', () => {
        resolve((this.hasRead = true));
        this.close();
      });
    });
  }

  /** Before the job is submitted. Unless the input is watched afterwards, a pipeline must close to pass. */
  async refuseData({ isWatched }: { isWatched: boolean }): Promise<void> {
    let hasData = this.kind === 'file' ? await this.hasData : await this.within(GLANCE_MS);
    this.isFed = hasData === undefined && isInPipeline();
    // A writer that has just left is not found, but its data is.
    hasData ??= await this.within(this.isFed ? MOMENT_MS : 0);
    if (hasData === undefined && this.isFed && !isWatched) {
      hasData = await this.within(LONGEST_WAIT_MS - MOMENT_MS);
      if (hasData === undefined)
        throw this.refusal(`is a pipeline that is still open after ${formatDuration(LONGEST_WAIT_MS)}`);
    }
    this.refuseDataSoFar();
  }

  refuseDataSoFar(): void {
    if (this.hasRead) throw this.refusal('has data');
  }

  /** Work under way is not thrown away for a stray byte, so late data only decides the exit code. */
  watch(): void {
    void this.hasData.then(
      (hasData) =>
        hasData && note(`standard input has data, which ${this.obstacle} cannot read; this run will fail`),
    );
  }

  /** After the job. A shell waits for the whole of a pipeline, so waiting for it here delays nobody. */
  async refuseLateData(): Promise<void> {
    let hasData = await this.within(this.isFed ? MOMENT_MS : 0);
    if (hasData === undefined && this.isFed) {
      note('waiting for the pipeline on standard input to close; --no-stdin skips this');
      hasData = await this.hasData;
    }
    if (hasData) throw this.refusal('had data');
  }

  close(): void {
    this.stream.destroy();
  }

  private refusal(fact: string): BerthError {
    return new BerthError(
      'invalid',
      `standard input ${fact}, and ${this.obstacle} cannot read it; ${ADVICE}`,
    );
  }

  private within(waitMs: number): Promise<boolean | undefined> {
    // On a busy machine the timer may fire first, so the pipe is polled once more.
    const silence = sleep(waitMs, undefined, { ref: false }).then(() => nextTurn(undefined));
    return Promise.race([this.hasData, silence]);
  }
}
