import type { LogChunk } from '#client';
import { counted, type EndedAttempt, type OutputStream } from '#contracts';
import { note } from '../../output/print.js';
import type { Allowance } from '../backlog.js';
import { KeptPages, type ReadAttempt } from './earlier-output.js';
import { RepeatFilter, type Unrepeated } from './repeat-filter.js';

const TOLD_ONE_BY_ONE = 3;

type Attempt = Pick<EndedAttempt, 'task' | 'number'>;

/** Filters the repeats out of every stream of a job, and says when the data of two attempts is mixed. */
export class Repeats {
  private readonly filters: Record<OutputStream, Map<number, RepeatFilter>> = {
    stdout: new Map(),
    stderr: new Map(),
  };
  private readonly pages: KeptPages;
  private mixed = 0;

  constructor(
    private readonly job: { id: string; total: number },
    read: ReadAttempt,
    private readonly allowance: Allowance,
  ) {
    this.pages = new KeptPages(read);
  }

  async pass(chunk: LogChunk, bytes: Buffer): Promise<Unrepeated> {
    const filters = this.filters[chunk.stream];
    const filter = filters.get(chunk.task) ?? new RepeatFilter(this.pages, this.allowance);
    filters.set(chunk.task, filter);
    return this.told(chunk, chunk.stream, await filter.pass(chunk, bytes));
  }

  /** For a task whose last attempt has given all its output. */
  end(attempt: Attempt, stream: OutputStream): Unrepeated | undefined {
    const rest = this.filters[stream].get(attempt.task)?.end(attempt.number);
    this.filters[stream].delete(attempt.task);
    return rest && this.told(attempt, stream, rest);
  }

  tellRest(): void {
    if (this.mixed > TOLD_ONE_BY_ONE)
      note(`${this.job.id}: ${counted(this.mixed - TOLD_ONE_BY_ONE, 'more rerun')} wrote other data too`);
  }

  /** A person sees the seam on a terminal, and standard error is for people. */
  private told({ task, number }: Attempt, stream: OutputStream, unrepeated: Unrepeated): Unrepeated {
    const { differsFrom } = unrepeated;
    if (!differsFrom || stream !== 'stdout' || process.stdout.isTTY || this.mixed++ >= TOLD_ONE_BY_ONE)
      return unrepeated;
    const { id, total } = this.job;
    const [whose, flag] = total > 1 ? [` of task ${task}`, ` --task ${task}`] : ['', ''];
    note(
      `${id}: attempt ${number}${whose} differs from attempt ${differsFrom}, ` +
        `so standard output mixes the two; "berth logs ${id}${flag} --attempt ${number}" prints it alone`,
    );
    return unrepeated;
  }
}
