import { holdsWithin, until } from '../until.js';
import { isAlive, type ProcessId } from './table.js';

const KILL_TIMEOUT_MS = 30_000;

/** Does nothing when the process has ended, even if its pid is in use again. */
export function signal(target: ProcessId, name: NodeJS.Signals): void {
  try {
    if (isAlive(target)) process.kill(target.pid, name);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== 'ESRCH') throw error;
  }
}

export async function kill(target: ProcessId): Promise<void> {
  signal(target, 'SIGKILL');
  await until(() => !isAlive(target), `process ${target.pid} to end`, KILL_TIMEOUT_MS);
}

/** Asks a process to end, waking it if it is frozen, and kills it when the grace runs out. */
export async function terminate(target: ProcessId, name: NodeJS.Signals, graceMs: number): Promise<void> {
  signal(target, name);
  signal(target, 'SIGCONT');
  if (!(await holdsWithin(graceMs, () => !isAlive(target)))) await kill(target);
}
