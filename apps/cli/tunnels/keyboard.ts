import { spawnSync } from 'node:child_process';
import { writeSync } from 'node:fs';
import { fields, frame, RELAY } from '#client/node';
import type { Terminal } from '#contracts';
import { endNotesWith } from '../output/print.js';

export const CTRL_D = '\x04';
/** Undoes what a full-screen program may have set: its screen, the hidden cursor, mouse and paste reports, colours. */
const RESET_MODES = '\x1b[?1047l\x1b[?25h\x1b[?1000;1002;1003;1004;1006;2004l\x1b[?1l\x1b>\x1b[0m';

function findScreen(): NodeJS.WriteStream | undefined {
  return [process.stdout, process.stderr].find((stream) => stream.isTTY);
}

export function terminalSize(): Terminal {
  const screen = findScreen();
  return { columns: screen?.columns || 80, rows: screen?.rows || 24 };
}

/** Tells a relay our size, if we have one, and each change of it until the result is called. */
export function sendSizes(relay: { write(data: Buffer): unknown }): () => void {
  const screen = findScreen();
  if (!screen) return () => undefined;
  const send = (): void => {
    const { columns, rows } = terminalSize();
    relay.write(frame(RELAY.resize, fields(columns, rows)));
  };
  send();
  screen.on('resize', send);
  return () => screen.off('resize', send);
}

/** Finds ssh's escape among keys: `~.` at the start of a line. There, `~~` stands for one `~`. */
export class EscapeFilter {
  private state: 'line-start' | 'tilde' | 'in-line' = 'line-start';

  /** Gives the keys to pass on, which stop at an escape. */
  push(typed: Buffer): { keys: Buffer; escaped: boolean } {
    let keys = '';
    for (const key of typed.toString('latin1')) {
      if (this.state === 'line-start' && key === '~') {
        this.state = 'tilde';
        continue;
      }
      if (this.state === 'tilde' && key === '.') return { keys: Buffer.from(keys, 'latin1'), escaped: true };
      keys += this.state === 'tilde' && key !== '~' ? `~${key}` : key;
      this.state = key === '\r' || key === '\n' ? 'line-start' : 'in-line';
    }
    return { keys: Buffer.from(keys, 'latin1'), escaped: false };
  }
}

export interface KeyboardListener {
  keys(keys: Buffer): void;
  /** What to type for the end of input that is not a terminal. */
  end?(keys: Buffer): void;
  escape(): void;
  error(error: Error): void;
}

/** Our standard input, as the keys of a remote terminal. If it is a terminal, it is raw until `release` or our exit. */
export class Keyboard {
  private readonly filter = process.stdin.isTTY ? new EscapeFilter() : undefined;
  private isLineOpen = false;
  private isHeld = true;

  constructor(private readonly listener: KeyboardListener) {
    if (process.stdin.isTTY) {
      process.on('exit', this.abandon);
      process.stdin.setRawMode(true);
      // Node's raw mode still turns each line feed into a new line, where a full-screen program means "down".
      if (process.stdout.isTTY) spawnSync('stty', ['-opost'], { stdio: ['inherit', 'ignore', 'ignore'] });
      if (process.stderr.isTTY) endNotesWith('\r\n');
    }
    process.stdin.on('data', this.read).on('end', this.finish).on('error', this.fail);
  }

  release(): void {
    if (!this.isHeld) return;
    this.isHeld = false;
    process.stdin.off('data', this.read).off('end', this.finish);
    if (process.stdin.isTTY) {
      process.off('exit', this.abandon);
      process.stdin.setRawMode(false);
      endNotesWith('\n');
    }
    process.stdin.destroy();
  }

  /** Releases it while the remote program still runs, and so cannot tidy the screen. */
  readonly abandon = (): void => {
    const wasRaw = this.isHeld && process.stdin.isTTY;
    this.release();
    try {
      if (wasRaw && process.stdout.isTTY) writeSync(process.stdout.fd, `${RESET_MODES}\n`);
    } catch {
      // The terminal is gone.
    }
  };

  private readonly read = (typed: Buffer): void => {
    const { keys, escaped } = this.filter?.push(typed) ?? { keys: typed, escaped: false };
    this.isLineOpen = typed.at(-1) !== 0x0a;
    if (keys.length > 0) this.listener.keys(keys);
    if (escaped) this.listener.escape();
  };

  /** A terminal ends when its window closes or its connection drops, and that must not log the task's shell out. */
  private readonly finish = (): void => {
    // In the middle of a line, the first only hands over that line.
    if (!process.stdin.isTTY) this.listener.end?.(Buffer.from(CTRL_D.repeat(this.isLineOpen ? 2 : 1)));
  };

  private readonly fail = (error: Error): void => {
    if (this.isHeld) this.listener.error(error);
  };
}
