import { setTimeout as delay } from 'node:timers/promises';
import { allProcesses, descendantsOf, isAlive, type ProcessIdentity, signalAll } from './processes.js';
import { readText } from './read-text.js';

/** Set for every task, to a value that no other attempt of any worker has. */
export const MARKER_VARIABLE = 'BERTH_MARKER';
const LONGEST_PAUSE_MS = 1000;

function findStrays(marker: string, leader: ProcessIdentity | undefined): number[] {
  const processes = allProcesses();
  const wanted = `${MARKER_VARIABLE}=${marker}`;
  const marked = processes.filter(
    ({ pid }) =>
      (pid === leader?.pid && isAlive(leader)) ||
      readText(`/proc/${pid}/environ`)?.split('\0').includes(wanted),
  );
  // A task starts in a session of its own, so whatever shares a session with it is its offspring. But a
  // session that a stranger leads is not the task's, even if the marker was copied into it.
  const own = new Set(marked.map(({ pid }) => pid));
  const sessions = new Set(marked.map(({ session }) => session));
  for (const { pid } of processes) if (!own.has(pid)) sessions.delete(pid);
  sessions.delete(0);
  const kin = processes
    .filter(({ pid, session }) => own.has(pid) || sessions.has(session))
    .map(({ pid }) => pid);
  return [...kin, ...descendantsOf(kin)];
}

/** Kills what is left of an attempt whose keeper is gone. Resolves once nothing is. */
export async function killStrays(marker: string, leader: ProcessIdentity | undefined): Promise<void> {
  for (let pauseMs = 10; ; pauseMs = Math.min(pauseMs * 2, LONGEST_PAUSE_MS)) {
    const strays = findStrays(marker, leader);
    signalAll(strays, 'SIGKILL');
    await delay(pauseMs);
    if (strays.length === 0) return;
  }
}
