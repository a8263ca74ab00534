import type { TaskCounts } from '#contracts';

const BAR_WIDTH = 24;
const CLEAR_LINE = '\r\x1b[K';

export function formatProgress({
  total,
  waiting,
  running,
  succeeded,
  failed,
  cancelled,
}: TaskCounts): string {
  const done = succeeded + failed + cancelled;
  const bar = '#'.repeat(Math.floor((BAR_WIDTH * done) / total)).padEnd(BAR_WIDTH, '-');
  const rest = Object.entries({ failed, cancelled, running, waiting })
    .filter(([, amount]) => amount > 0)
    .map(([state, amount]) => `, ${amount} ${state}`);
  return `[${bar}] ${done}/${total} done${rest.join('')}`;
}

/** The last line of a terminal, which steps aside for the tasks' own output. Elsewhere it draws nothing. */
export class ProgressLine {
  readonly enabled = process.stderr.isTTY && process.env.TERM !== 'dumb';
  private drawn = false;

  show(tasks: TaskCounts): void {
    if (!this.enabled || tasks.total < 2) return;
    process.stderr.write(CLEAR_LINE + formatProgress(tasks).slice(0, (process.stderr.columns || 80) - 1));
    this.drawn = true;
  }

  clear(): void {
    if (this.drawn) process.stderr.write(CLEAR_LINE);
    this.drawn = false;
  }
}
