import { spawnSync } from 'node:child_process';
import { closeSync, openSync } from 'node:fs';
import { PassThrough, type Readable } from 'node:stream';
import { isatty } from 'node:tty';
import { statusOf } from './processes.js';

/** No signal tells a running process that it was brought to the foreground. */
const LOOK_AGAIN_MS = 500;

function isInForeground(): boolean {
  const status = statusOf('self');
  const [group, foreground] = status
    ? [status.group, status.foregroundGroup]
    : (
        spawnSync('ps', ['-o', 'pgid=', '-o', 'tpgid=', '-p', String(process.pid)], { encoding: 'utf8' })
          .stdout ?? ''
      )
        .trim()
        .split(/\s+/)
        .map(Number);
  // Without a controlling terminal there is no job control.
  return !(foreground !== undefined && foreground > 0) || group === foreground;
}

/** A pager at the end of our pipe takes keys one by one, and they are meant for it. */
function isReadByPager(): boolean {
  if (isatty(1)) return false;
  let terminal;
  try {
    terminal = openSync('/dev/tty', 'r');
  } catch {
    return false;
  }
  const { stdout } = spawnSync('stty', ['-a'], { stdio: [terminal, 'pipe', 'ignore'], encoding: 'utf8' });
  closeSync(terminal);
  return /\s-icanon\b/.test(stdout ?? '');
}

/** What is typed while we are in the foreground. A read in the background would stop this process with SIGTTIN. */
export function readTerminal(): Readable {
  const typed = new PassThrough();
  const { stdin } = process;
  let timer: NodeJS.Timeout | undefined;

  const pause = (): void => {
    clearTimeout(timer);
    stdin.unpipe(typed);
  };
  const review = (): void => {
    pause();
    if (typed.destroyed || typed.writableEnded) return;
    if (isInForeground() && !isReadByPager()) stdin.pipe(typed);
    else timer = setTimeout(review, LOOK_AGAIN_MS);
  };
  // The read must be over before the stop, since the shell may let us go on in the background.
  const suspend = (): void => {
    pause();
    setImmediate(() => {
      process.kill(process.pid, 'SIGTSTP');
      process.once('SIGTSTP', suspend);
      review();
    });
  };

  process.once('SIGTSTP', suspend).on('SIGCONT', review);
  // Whole lines arrive, unless another program has changed the terminal's mode since.
  stdin.pause().on('data', (bytes: Buffer) => bytes.at(-1) === 0x0a || setImmediate(review));
  // A hang-up.
  stdin.on('error', () => typed.end());
  typed.once('close', () => {
    pause();
    process.off('SIGTSTP', suspend).off('SIGCONT', review);
    stdin.destroy();
  });
  review();
  return typed;
}
