// Where the input of a step's tasks comes from, and where their output goes.
import { mkdirSync, openSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import type { Readable } from 'node:stream';
import { outputStream, type OutputStream } from '#contracts';
import { Allowance } from '../../jobs/backlog.js';
import { kindOfInput, openInput } from '../../jobs/input/source.js';
import { LineJoiner } from '../../jobs/line-joiner.js';
import type { InputWindow } from '../../tunnels/input-window.js';
import { fileNameOf, openModeOf } from '../file-names.js';
import { writeAll } from '../messages.js';
import type { Options } from '../options/getopt.js';
import { oneOf } from '../options/values.js';
import { defined, type Variables } from '../submit/variables.js';

const DESCRIPTORS = { stdout: 1, stderr: 2 };
const NOWHERE = '/dev/null';
const STALLED_MS = 250;

/** For a stream of one task: a file, or nothing for srun's own. `mode` is all, none, a rank or a pattern. */
function fileOf(mode: string | undefined, env: Variables): string | undefined {
  if (mode === undefined || mode === 'all' || mode === env.SLURM_PROCID) return undefined;
  return mode === 'none' || /^\d+$/.test(mode) ? NOWHERE : fileNameOf(mode, env);
}

/** A descriptor that several tasks write whole lines to. */
class Sink {
  private queue = Promise.resolve();

  constructor(
    private readonly descriptor: number,
    readonly joiner: LineJoiner,
  ) {}

  write(pieces: Iterable<Buffer>): Promise<void> {
    const bytes = Buffer.concat([...pieces]);
    return (this.queue = this.queue.then(() => writeAll(this.descriptor, bytes)));
  }
}

/** A file that only one task writes is written on its node, and so goes on through an outage. srun writes the rest. */
export class StepOutput {
  /** By rank, for task.bash. */
  readonly variables: Variables[];
  private readonly sinks = new Map<string | number, Sink>();
  private readonly routes: Record<OutputStream, Sink>[] = [];
  private readonly allowance = new Allowance();
  private readonly ticks: NodeJS.Timeout;

  /** `tasks` has the variables of each. */
  constructor(
    private readonly options: Options,
    private readonly tasks: Variables[],
    cwd: string,
  ) {
    const mode = openModeOf(tasks[0] ?? {}, options.read('open-mode', oneOf('append', 'truncate')));
    const files = tasks.map((env) => ({
      stdout: fileOf(options.text('output'), env),
      stderr: fileOf(options.text('error') ?? options.text('output'), env),
    }));
    const writers = new Map<string | undefined, number>();
    for (const file of files.flatMap((own) => [...new Set(Object.values(own))]))
      writers.set(file, (writers.get(file) ?? 0) + 1);
    const isOnNode = (file?: string): boolean =>
      file === NOWHERE || (writers.get(file) === 1 && !options.has('label'));
    const sinkOf = (stream: OutputStream, file?: string): Sink =>
      this.sinkFor(!file || isOnNode(file) ? DESCRIPTORS[stream] : resolve(cwd, file), mode);
    this.routes = files.map(({ stdout, stderr }) => ({
      stdout: sinkOf('stdout', stdout),
      stderr: sinkOf('stderr', stderr),
    }));
    this.variables = files.map(({ stdout, stderr }, rank) =>
      defined({
        SLURM_BRIDGE_STDIN: fileOf(options.text('input'), tasks[rank] ?? {}),
        SLURM_BRIDGE_STDOUT: isOnNode(stdout) && stdout,
        SLURM_BRIDGE_STDERR: isOnNode(stderr) && stderr,
        SLURM_BRIDGE_OPEN_MODE: mode,
      }),
    );
    // A failure is thrown by the next write.
    const showBars = (): void =>
      this.sinks.forEach((sink) => void sink.write(sink.joiner.stalled()).catch(() => undefined));
    this.ticks = setInterval(showBars, STALLED_MS).unref();
  }

  async write(rank: number, stream: OutputStream, data: Buffer): Promise<void> {
    const sink = this.routes[rank]?.[stream];
    const label = this.options.has('label')
      ? `${String(rank).padStart(String(this.tasks.length - 1).length)}: `
      : '';
    await sink?.write(sink.joiner.push(lineOf(rank, stream), data, label));
  }

  /** Ends the lines that a task has left open, unless its bytes pass as they are. */
  async endTask(rank: number): Promise<void> {
    for (const stream of this.isJoined ? outputStream.options : []) {
      const sink = this.routes[rank]?.[stream];
      await sink?.write(sink.joiner.endLine(lineOf(rank, stream)));
    }
  }

  close(): void {
    clearInterval(this.ticks);
  }

  private get isJoined(): boolean {
    return this.tasks.length > 1 || this.options.has('label');
  }

  private sinkFor(place: string | number, mode: string): Sink {
    const known = this.sinks.get(place);
    if (known) return known;
    if (typeof place === 'string') mkdirSync(dirname(place), { recursive: true });
    const descriptor = typeof place === 'string' ? openSync(place, mode === 'append' ? 'a' : 'w') : place;
    const sink = new Sink(descriptor, new LineJoiner(this.isJoined ? 'pipe' : 'single', this.allowance));
    this.sinks.set(place, sink);
    return sink;
  }
}

/** A task's two streams may share a file, and each has its own unfinished line there. */
function lineOf(rank: number, stream: OutputStream): number {
  return 2 * rank + Number(stream === 'stderr');
}

/** Gives srun's standard input to every task that reads it, as fast as the slowest takes it. */
export class StepInput {
  private readonly readers = new Map<number, InputWindow>();
  private readonly full = new Set<number>();
  private source?: Readable;

  /** What a task's window pauses. */
  valveOf(rank: number): Pick<Readable, 'pause' | 'resume'> {
    const adjust = (): Readable =>
      (this.full.size > 0 ? this.source?.pause() : this.source?.resume()) as Readable;
    return { pause: () => (this.full.add(rank), adjust()), resume: () => (this.full.delete(rank), adjust()) };
  }

  add(rank: number, window: InputWindow): void {
    this.readers.set(rank, window);
  }

  remove(rank: number): void {
    this.readers.delete(rank);
    if (this.readers.size === 0) this.source?.destroy();
    else this.valveOf(rank).resume();
  }

  start(onError: (error: Error) => void): void {
    const kind = this.readers.size > 0 ? kindOfInput() : undefined;
    const end = (): void => this.readers.forEach((window) => window.close());
    if (!kind) return end();
    this.source = openInput(kind)
      .on('data', (data: Buffer) => this.readers.forEach((window) => window.add(data)))
      .on('end', end)
      .on('error', onError);
  }
}
