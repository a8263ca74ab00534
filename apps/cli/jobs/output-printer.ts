import { setTimeout as sleep } from 'node:timers/promises';
import type { LogChunk, LogPage } from '#client';
import { counted, outputStream, type EndedAttempt, type OutputStream } from '#contracts';
import { formatExactBytes } from '../output/format.js';
import { note } from '../output/print.js';
import { canRedraw, type Screen } from '../output/screen.js';
import { Allowance } from './backlog.js';
import { LineJoiner } from './line-joiner.js';
import type { Unrepeated } from './reruns/repeat-filter.js';
import type { Repeats } from './reruns/repeats.js';

export interface OutputStyle {
  /** Whether the chunks come from more than one task. */
  interleaved: boolean;
  /** Start each line with its task's index. By default only several tasks on a terminal get that. */
  prefix?: boolean;
  timestamps?: boolean;
  /** More may come, so unfinished lines are worth showing. */
  follow?: boolean;
  /** Leaves out what a rerun repeats. Otherwise every attempt is printed whole. */
  repeats?: Repeats;
  /** Awaited before the first output of a task's later attempt. */
  onRerun?: (chunk: LogChunk) => Promise<void> | void;
  /** Awaited when unfinished lines pile up, to learn through `noteLastAttempt` which of them are complete. */
  findLastAttempts?: () => Promise<void>;
}

type LastAttempt = Pick<EndedAttempt, 'task' | 'number'> & { bytes: number };

const STREAMS = outputStream.options;
const STREAM_NAMES = { stdout: 'standard output', stderr: 'standard error' };
const TICK_MS = 100;
/** When there are more live lines than rows, each share of them is shown for this long. */
const TURN_MS = 2000;

/** Prints one task's output byte for byte, or several tasks' as whole lines. Each stream goes to ours of that name. */
export class OutputPrinter {
  receivedBytes = 0;
  missingBytes = 0;
  private readonly joiners: Record<OutputStream, LineJoiner>;
  /** How far each task's latest attempt is read, over both streams. */
  private readonly reached = new Map<number, LastAttempt>();
  /** Tasks that have ended for good, with how far they go. */
  private readonly ended = new Map<number, LastAttempt>();
  private readonly complete = new Set<LastAttempt>();

  constructor(
    private readonly screen: Screen,
    private readonly style: OutputStyle,
    private readonly allowance = new Allowance(),
  ) {
    const joinerOf = (stream: OutputStream): LineJoiner =>
      new LineJoiner(style.interleaved ? (canRedraw(stream) ? 'terminal' : 'pipe') : 'single', allowance);
    this.joiners = { stdout: joinerOf('stdout'), stderr: joinerOf('stderr') };
  }

  async print(pages: AsyncIterable<LogPage>): Promise<void> {
    const ticks = this.style.interleaved && this.style.follow;
    const iterator = pages[Symbol.asyncIterator]();
    try {
      for (let coming = iterator.next(), tickAtMs = 0; ;) {
        const step = await (ticks
          ? Promise.race([coming, sleep(TICK_MS, undefined, { ref: false })])
          : coming);
        if (step?.done) return;
        for (const chunk of step?.value.chunks ?? []) await this.printChunk(chunk);
        if (step) coming = iterator.next();
        // Its failure is thrown when it is awaited.
        coming.catch(() => undefined);
        if (step && this.style.interleaved && this.allowance.isLow) await this.style.findLastAttempts?.();
        for (const attempt of this.complete) await this.endTask(attempt);
        if (!ticks || performance.now() < tickAtMs) continue;
        tickAtMs = performance.now() + TICK_MS / 2;
        await this.showUnfinished();
      }
    } finally {
      iterator.return?.().catch(() => undefined);
    }
  }

  /** Once its output is printed too, its last line is ended and all that is kept of it is let go. */
  noteLastAttempt({ task, number, outputBytes: bytes = 0 }: EndedAttempt): void {
    if (bytes === 0 && number === 1) return;
    this.ended.set(task, { task, number, bytes });
    this.checkComplete(task);
  }

  /** For when no more is to come. */
  async finish(): Promise<void> {
    for (const attempt of [...this.ended.values()]) await this.endTask(attempt);
    // Of a gang, no attempt is known as the last until now.
    for (const attempt of [...this.reached.values()]) await this.endTask(attempt);
    this.screen.show('tasks', []);
    this.style.repeats?.tellRest();
  }

  private async printChunk(chunk: LogChunk): Promise<void> {
    const { task, number, data, missingBytes = 0 } = chunk;
    const { repeats, onRerun } = this.style;
    let reached = this.reached.get(task);
    if (!reached || number > reached.number) {
      if (reached && !repeats) await this.endLines(task);
      if (number > 1) await onRerun?.(chunk);
      this.reached.set(task, (reached = { task, number, bytes: 0 }));
    }
    if (missingBytes > 0) await this.tellGap(chunk, missingBytes);
    const bytes = Buffer.from(data.buffer, data.byteOffset, data.length);
    await this.write(chunk, repeats ? await repeats.pass(chunk, bytes) : { pieces: [bytes] });
    this.receivedBytes += data.length;
    reached.bytes += missingBytes + data.length;
    this.checkComplete(task);
  }

  private write(
    from: Pick<LogChunk, 'task' | 'stream' | 'atMs'>,
    { pieces, differsFrom }: Unrepeated,
  ): Promise<void> {
    const joiner = this.joiners[from.stream];
    const label = this.labelOf(from);
    function* joined(): Generator<Buffer> {
      let startsLine = differsFrom !== undefined;
      for (const piece of pieces) {
        if (piece.length === 0) continue;
        if (startsLine) yield* joiner.endLine(from.task);
        startsLine = false;
        yield* joiner.push(from.task, piece, label);
      }
    }
    return this.screen.write(from.stream, joined());
  }

  private labelOf({ task, stream, atMs }: Pick<LogChunk, 'task' | 'stream' | 'atMs'>): string {
    const { interleaved, timestamps, prefix = interleaved && process[stream].isTTY } = this.style;
    const time = atMs === undefined ? '-' : new Date(atMs).toISOString();
    return (timestamps ? `${time} ` : '') + (prefix ? `[${task}] ` : '');
  }

  private async tellGap({ task, number, stream, offset = 0 }: LogChunk, bytes: number): Promise<void> {
    this.missingBytes += bytes;
    // The two halves must not pass for one line.
    await this.screen.write(stream, this.joiners[stream].endLine(task));
    const whose = `${STREAM_NAMES[stream]} of task ${task}, attempt ${number}`;
    note(`missing here: ${formatExactBytes(bytes)} from byte ${offset - bytes} of the ${whose}`);
  }

  private checkComplete(task: number): void {
    const [reached, ended] = [this.reached.get(task), this.ended.get(task)];
    if (ended && reached?.number === ended.number && reached.bytes >= ended.bytes) this.complete.add(ended);
  }

  private async endTask(attempt: LastAttempt): Promise<void> {
    const { task } = attempt;
    this.complete.delete(attempt);
    this.ended.delete(task);
    this.reached.delete(task);
    for (const stream of STREAMS) {
      const rest = this.style.repeats?.end(attempt, stream);
      if (rest) await this.write({ task, stream }, rest);
    }
    await this.endLines(task);
  }

  /** One task's bytes stay as they are, unless they are labelled as lines. */
  private async endLines(task: number): Promise<void> {
    const { interleaved, prefix, timestamps } = this.style;
    if (!interleaved && !prefix && !timestamps) return;
    for (const stream of STREAMS)
      if (this.joiners[stream].hasOpenLine(task))
        await this.screen.write(stream, this.joiners[stream].endLine(task));
  }

  private async showUnfinished(): Promise<void> {
    for (const stream of STREAMS) await this.screen.write(stream, this.joiners[stream].stalled());
    const live = Object.values(this.joiners)
      .flatMap((joiner) => joiner.liveTasks().map((task) => ({ joiner, task })))
      .sort((a, b) => a.task - b.task);
    const rows = this.screen.liveRows;
    const first = rows * (Math.floor(performance.now() / TURN_MS) % Math.ceil(live.length / rows));
    const lines = live.slice(first, first + rows).map(({ joiner, task }) => joiner.liveLine(task));
    const others = live.length - lines.length;
    this.screen.show(
      'tasks',
      others > 0 ? [...lines, `and ${counted(others, 'more line')}, in turn`] : lines,
    );
  }
}
