// The states that people are shown, which say more than the ledger's: work that is cancelled runs on for its grace.
import type { JobSummary, TaskSummary } from '#contracts';

export function statusOfJob({ state, cancellation, held, lost, tasks }: JobSummary): string {
  if (state !== 'RUNNING' && state !== 'PENDING') return state;
  if (cancellation && !cancellation.partial) return 'STOPPING';
  if (lost && lost === tasks.running) return 'LOST';
  return held && state === 'PENDING' ? 'HELD' : state;
}

export function statusOfTask({ state, cancellation, preempted, lapsesAtMs }: TaskSummary): string {
  if (state === 'RUNNING' && lapsesAtMs && !cancellation) return 'LOST';
  return state === 'RUNNING' && (cancellation ?? preempted) ? 'STOPPING' : state;
}
