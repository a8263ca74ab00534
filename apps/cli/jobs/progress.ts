import type { TaskCounts } from '#contracts';

const BAR_WIDTH = 24;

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
