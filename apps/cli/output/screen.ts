import { fstatSync, write as writeToDescriptor } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import type { OutputStream } from '#contracts';
import { exitAfterFailedWrite } from './errors.js';
import { divertNotes } from './print.js';

const NEWLINE = 0x0a;
const ERASE_BELOW = '\r\x1b[J';
const [WRAP_OFF, WRAP_ON] = ['\x1b[?7l', '\x1b[?7h'];
const FRAME_MS = 100;
const BUSY_PAUSE_MS = 10;

const writeSome = promisify(writeToDescriptor);

/**
 * What standard output or standard error leads to. Node's own streams stop the event loop while a terminal or a file
 * is slow, and take a short write to a full disk for a whole one, so they serve only for pipes.
 */
class Destination {
  readonly isPipe: boolean;
  readonly identity: string;
  isMidLine = false;
  private queue = Promise.resolve();
  private hasFailed = false;

  constructor(readonly stream: OutputStream) {
    const stats = fstatSync(process[stream].fd);
    this.isPipe = stats.isFIFO() || stats.isSocket();
    this.identity = `${stats.dev} ${stats.ino}`;
  }

  /** Runs once all that came before is written. */
  inTurn(act: () => Promise<void>): Promise<void> {
    const done = this.queue.then(act);
    this.queue = done.catch(() => undefined);
    return done;
  }

  async send(bytes: Uint8Array): Promise<void> {
    if (this.hasFailed) return;
    try {
      await (this.isPipe ? this.sendToPipe(bytes) : this.sendToFile(bytes));
    } catch (error) {
      this.hasFailed = true;
      exitAfterFailedWrite(this.stream, error as Error);
    }
  }

  private sendToPipe(bytes: Uint8Array): Promise<void> {
    return new Promise((resolve, reject) => {
      process[this.stream].write(bytes, (error) => (error ? reject(error) : resolve()));
    });
  }

  private async sendToFile(bytes: Uint8Array): Promise<void> {
    for (let at = 0; at < bytes.length;) {
      try {
        at += (await writeSome(process[this.stream].fd, bytes, at)).bytesWritten;
      } catch (error) {
        // Another process may have made a shared terminal non-blocking.
        if ((error as NodeJS.ErrnoException).code !== 'EAGAIN') throw error;
        await sleep(BUSY_PAUSE_MS);
      }
    }
  }
}

export function canRedraw(stream: OutputStream): boolean {
  return process[stream].isTTY === true && process.env.TERM !== 'dumb';
}

/**
 * Standard output and standard error while a job is followed: its output, our notes, and on a terminal a block of
 * live lines below them. The cursor rests at the block's start, so erasing it never takes another program's lines.
 */
export class Screen {
  private readonly destinations: Record<OutputStream, Destination>;
  private readonly terminal?: Destination;
  private readonly live = { tasks: [] as string[], job: [] as string[] };
  private readonly unwrittenNotes: string[] = [];
  private drawn = '';
  private frame?: NodeJS.Timeout;

  constructor() {
    const [stdout, stderr] = [new Destination('stdout'), new Destination('stderr')];
    this.destinations = { stdout, stderr: stdout.identity === stderr.identity ? stdout : stderr };
    const shownOn = (['stderr', 'stdout'] as const).find(canRedraw);
    this.terminal = shownOn && this.destinations[shownOn];
    divertNotes((text) => {
      this.unwrittenNotes.push(text);
      void this.write('stderr', this.takeNotes());
    });
    process.prependListener('exit', this.abandon);
  }

  /** How many live lines of tasks there is room for. */
  get liveRows(): number {
    return Math.max(1, Math.floor(this.size().rows / 2) - 1);
  }

  /** Nothing comes between the pieces. Resolves once the reader has taken them. */
  async write(stream: OutputStream, pieces: Iterable<Uint8Array>): Promise<void> {
    const destination = this.destinations[stream];
    await destination.inTurn(async () => {
      for (const piece of pieces) {
        if (piece.length === 0) continue;
        await this.makeRoom(destination);
        await destination.send(piece);
        destination.isMidLine = piece.at(-1) !== NEWLINE;
      }
    });
  }

  /** The lines must hold no control characters. */
  show(part: keyof Screen['live'], lines: string[]): void {
    this.live[part] = lines;
    this.drawSoon();
  }

  /** Waits until all is written, and takes the live lines away. */
  async close(): Promise<void> {
    this.live.tasks = this.live.job = [];
    for (const destination of Object.values(this.destinations))
      await destination.inTurn(() => this.makeRoom(destination));
    this.abandon();
  }

  /** For leaving at once: it does not wait for its turn. */
  readonly abandon = (): void => {
    process.off('exit', this.abandon);
    divertNotes(undefined);
    clearTimeout(this.frame);
    this.live.tasks = this.live.job = [];
    if (this.drawn && this.terminal) process[this.terminal.stream].write(ERASE_BELOW);
    this.drawn = '';
    for (const text of this.takeNotes()) process.stderr.write(text);
  };

  /** They start on a line of their own. */
  private *takeNotes(): Generator<Buffer> {
    const text = this.unwrittenNotes.splice(0).join('');
    const lineEnd = text.endsWith('\r\n') ? '\r\n' : '\n';
    if (text) yield Buffer.from(this.destinations.stderr.isMidLine ? lineEnd + text : text);
  }

  /** A pipe often leads to the terminal too, as through `tee`. */
  private async makeRoom(destination: Destination): Promise<void> {
    const { terminal } = this;
    if (!terminal || !this.drawn) return;
    if (destination === terminal) await this.draw(terminal, '');
    else if (destination.isPipe || process[destination.stream].isTTY)
      await terminal.inTurn(() => this.draw(terminal, ''));
    this.drawSoon();
  }

  private drawSoon(): void {
    const { terminal } = this;
    if (!terminal || this.frame) return;
    const drawFrame = async (): Promise<void> => {
      this.frame = undefined;
      if (!terminal.isMidLine) await this.draw(terminal, this.block());
    };
    this.frame = setTimeout(() => void terminal.inTurn(drawFrame), FRAME_MS).unref();
  }

  private async draw(terminal: Destination, block: string): Promise<void> {
    if (block === this.drawn) return;
    this.drawn = block;
    await terminal.send(Buffer.from(ERASE_BELOW + block));
  }

  private block(): string {
    const lines = [...this.live.tasks, ...this.live.job];
    if (lines.length === 0) return '';
    const { columns } = this.size();
    // Characters can be wider than one column, so wrapping is off as well.
    const text = lines.map((line) => [...line].slice(0, columns).join('')).join('\r\n');
    const up = lines.length > 1 ? `\x1b[${lines.length - 1}A` : '';
    return `${WRAP_OFF}${text}${WRAP_ON}\r${up}`;
  }

  private size(): { columns: number; rows: number } {
    const { columns, rows } = process[this.terminal?.stream ?? 'stderr'];
    return { columns: columns || 80, rows: rows || 24 };
  }
}
