import { readFileSync } from 'node:fs';
import { descendantsOf, identify } from '#servers';

const MS_PER_TICK = 10;

/** A process's own CPU time, and that of the children it has waited for. */
function cpuTimesOf(pid: number): { ownMs: number; waitedForMs: number } {
  const stat = readIfAlive(`/proc/${pid}/stat`);
  const [user = 0, system = 0, childUser = 0, childSystem = 0] = stat
    .slice(stat.lastIndexOf(')') + 2)
    .split(' ')
    .slice(11, 15)
    .map((ticks) => Number(ticks) * MS_PER_TICK);
  return { ownMs: user + system, waitedForMs: childUser + childSystem };
}

/** Of the process, all that it has started, and all that it has waited for. */
export function cpuMsOf(pid: number): number {
  const root = identify(pid);
  return [pid, ...descendantsOf(root ? [root] : []).map((child) => child.pid)]
    .map(cpuTimesOf)
    .reduce((sum, { ownMs, waitedForMs }) => sum + ownMs + waitedForMs, 0);
}

/** Of the commands that this process has run to their end. */
export function waitedForCpuMs(): number {
  return cpuTimesOf(process.pid).waitedForMs;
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
