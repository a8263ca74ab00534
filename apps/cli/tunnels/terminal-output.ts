import { readPage, type BerthClient, type LogChunk, type LogOptions, type LogPage } from '#client';
import { note } from '../output/print.js';

/** A shorter backlog is shown whole. */
const BACKLOG_BYTES = 1024 * 1024;
/** About a screenful. A smaller page is also a sign that nothing is backed up. */
const SCREEN_BYTES = 16 * 1024;
/** More of the backlog may still be on the node. */
const SKIP_FOR_MS = 5000;

const endOf = ({ offset = 0, data }: LogChunk): number => offset + data.length;

/**
 * What a job's terminal prints. A local terminal holds up a program that floods it, so Ctrl-C takes effect at once.
 * Here the cluster takes the flood, and ours could scroll on for minutes. So after Ctrl-C it skips to the present.
 */
export class TerminalOutput {
  private skipUntilMs = -Infinity;
  private hasTold = false;

  constructor(
    private readonly client: BerthClient,
    private readonly job: string,
  ) {}

  interrupt(): void {
    this.hasTold = false;
    this.skipUntilMs = performance.now() + SKIP_FOR_MS;
  }

  async *pages(options: LogOptions, onSkip?: (bytes: number) => void): AsyncGenerator<LogPage> {
    for (let from: LogOptions | undefined = options; from;) {
      const pages: AsyncIterable<LogPage> = this.client.logPages(this.job, from);
      from = undefined;
      for await (const page of pages) {
        yield page;
        const skip = await this.findSkip(page, options);
        if (!skip) continue;
        if (!this.hasTold) note(`skipping what was printed before Ctrl-C; "berth logs ${this.job}" has it`);
        this.hasTold = true;
        onSkip?.(skip.bytes);
        this.skipUntilMs = performance.now() + SKIP_FOR_MS;
        from = { ...options, tail: undefined, after: skip.after };
        break;
      }
    }
  }

  private async findSkip(
    { chunks }: LogPage,
    options: LogOptions,
  ): Promise<{ after: number; bytes: number } | undefined> {
    const [first, shown] = [chunks[0], chunks.at(-1)];
    if (!first || !shown || performance.now() > this.skipUntilMs) return undefined;
    if (endOf(shown) - (first.offset ?? 0) < SCREEN_BYTES) return undefined;
    const input = { job: this.job, task: shown.task, number: shown.number, before: Number.MAX_SAFE_INTEGER };
    const latest = (await readPage(this.client, input, options)).chunks;
    const end = Math.max(...latest.map(endOf));
    const next = latest.findLast(({ offset = 0 }) => end - offset >= SCREEN_BYTES) ?? latest[0];
    const bytes = (next?.offset ?? 0) - endOf(shown);
    return next && bytes > BACKLOG_BYTES ? { after: next.cursor - 1, bytes } : undefined;
  }
}
