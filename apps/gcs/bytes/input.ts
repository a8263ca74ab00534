import pLimit from 'p-limit';
import {
  BerthError,
  counted,
  formatBytes,
  NO_BYTES,
  type ByteAnswer,
  type CheckedByteInput,
} from '#contracts';
import type { Waiters } from '../core/ledger/waiters.js';
import type { InputEnd, InputStore } from '../storage/input-store.js';

/** How far a writer may run ahead of the task, so that `yes | berth run` stores next to nothing. */
const AHEAD_BYTES = 4 * 2 ** 20;

interface JobInput {
  /** Unknown at first, and after a write that may or may not have been committed. */
  end?: InputEnd;
  readBytes: number;
  inTurn: ReturnType<typeof pLimit>;
}

/** Standard input. It is kept until its job ends, so that a rerun reads it again from the start. */
export class Input {
  private readonly byJob = new Map<string, JobInput>();

  constructor(
    private readonly store: InputStore,
    private readonly waiters: Waiters,
    private readonly limitBytes: number,
  ) {}

  /** Gives the offset that is reached. `check` throws if the writer may no longer write. */
  async write(
    { job, offset, end = false, waitMs }: CheckedByteInput<'input.write'>,
    body: Uint8Array,
    check: () => Promise<void>,
  ): Promise<number> {
    const hasRoom = async (): Promise<boolean> => {
      await check();
      return offset - this.of(job).readBytes < AHEAD_BYTES;
    };
    if (!(await this.waiters.poll(`input ${job}`, waitMs, hasRoom, Boolean)) && body.length > 0)
      return offset;
    const input = this.of(job);
    await input.inTurn(async () => {
      const at = input.end ?? (await this.store.endOf(job));
      const fresh = body.subarray(at.offset - offset);
      if (offset > at.offset)
        throw new BerthError(
          'invalid',
          `offset: the cluster has only ${counted(at.offset, 'byte')} of the input`,
        );
      if (at.ended && fresh.length > 0) throw new BerthError('invalid', 'offset: the input has ended');
      input.end = undefined;
      input.end = at.ended ? at : await this.store.append(job, at, fresh, end);
    });
    this.waiters.wake(`input ${job}`);
    return offset + body.length;
  }

  /** Also for a write that comes after the job's end: its data was still meant for the job. */
  async noteStart({ job, offset, end }: CheckedByteInput<'input.write'>, body: Uint8Array): Promise<void> {
    if (offset === 0 && (body.length > 0 || end)) await this.store.noteGiven(job, body.length > 0);
  }

  async read(job: string, offset: number, waitMs: number | undefined): Promise<ByteAnswer<'input.read'>> {
    const input = this.of(job);
    if (offset > input.readBytes) {
      input.readBytes = offset;
      this.waiters.wake(`input ${job}`);
    }
    const look = (): Promise<InputEnd> =>
      input.inTurn(async () => (input.end ??= await this.store.endOf(job)));
    const isAwaited = (at: InputEnd): boolean => at.ended || at.offset > offset || !this.byJob.has(job);
    const end = await this.waiters.poll(`input ${job}`, waitMs, look, isAwaited);
    const body = offset < end.offset ? await this.store.read(job, offset) : NO_BYTES;
    if (!body)
      throw new BerthError(
        'input-dropped',
        `its standard input cannot be read again: it is longer than the ${formatBytes(this.limitBytes)} that the cluster keeps`,
      );
    if (offset > this.limitBytes) await this.store.drop(job, offset);
    return { result: { ended: end.ended && offset + body.length >= end.offset }, body };
  }

  /** Gives whether it had input here. */
  jobEnded(job: string): boolean {
    this.waiters.wake(`input ${job}`);
    return this.byJob.delete(job);
  }

  /** Those that may have input. It takes on those of earlier terms, so that their input too goes when they end. */
  async jobs(): Promise<string[]> {
    for (const job of await this.store.jobs()) this.of(job);
    return [...this.byJob.keys()];
  }

  private of(job: string): JobInput {
    const input = this.byJob.get(job) ?? { readBytes: 0, inTurn: pLimit(1) };
    this.byJob.set(job, input);
    return input;
  }
}
