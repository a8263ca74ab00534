import { readFileSync } from 'node:fs';
import { descendantsOf, identify } from '#servers';

const MS_PER_TICK = 10;

/** Of the process, all that it has started, and all that it has waited for. */
export function cpuMsOf(pid: number): number {
  const root = identify(pid);
  return [pid, ...descendantsOf(root ? [root] : []).map((child) => child.pid)].reduce((sum, each) => {
    const stat = readIfAlive(`/proc/${each}/stat`);
    const ticks = stat
      .slice(stat.lastIndexOf(')') + 2)
      .split(' ')
      .slice(11, 15);
    return sum + ticks.reduce((all, field) => all + Number(field), 0) * MS_PER_TICK;
  }, 0);
}

/** `VmRSS` is the resident memory now, and `VmHWM` its peak. */
export function memoryMbOf(pid: number, field: 'VmRSS' | 'VmHWM'): number {
  return (
    (Number(new RegExp(String.raw`${field}:\s*(\d+)`).exec(readIfAlive(`/proc/${pid}/status`))?.[1]) * 1024) /
    1e6
  );
}

function readIfAlive(file: string): string {
  try {
    return readFileSync(file, 'utf8');
  } catch {
    return '';
  }
}
