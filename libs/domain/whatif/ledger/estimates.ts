import type { PastJob, PastTask } from '../history.js';

/** When no task at all ran to its end, and the job has no timeout. */
const LAST_RESORT_MS = 60_000;

class Mean {
  private count = 0;
  private runMs = 0;
  private beforeMs = 0;
  private afterMs = 0;

  add({ runMs, overhead }: PastTask): void {
    this.count++;
    this.runMs += runMs;
    this.beforeMs += overhead?.beforeMs ?? 0;
    this.afterMs += overhead?.afterMs ?? 0;
  }

  get task(): PastTask | undefined {
    const mean = (sumMs: number): number => Math.round(sumMs / this.count);
    if (this.count === 0) return undefined;
    return {
      runMs: mean(this.runMs),
      overhead: { beforeMs: mean(this.beforeMs), afterMs: mean(this.afterMs) },
    };
  }
}

/** Gives each task that never ran the mean of the tasks that ran to their end: its job's, else its owner's, else all. */
export function estimateRuns(jobs: readonly PastJob[]): void {
  const wholeOf = ({ task, tasks }: PastJob): PastTask[] =>
    [...(tasks?.values() ?? [task])].filter(({ doubt }) => !doubt);
  const all = new Mean();
  const byOwner = new Map<string, Mean>();
  for (const job of jobs) {
    const ofOwner = byOwner.get(job.owner) ?? new Mean();
    byOwner.set(job.owner, ofOwner);
    for (const task of wholeOf(job)) for (const mean of [ofOwner, all]) mean.add(task);
  }
  for (const job of jobs) {
    if (job.task.doubt !== 'estimate') continue;
    const ofJob = new Mean();
    for (const task of wholeOf(job)) ofJob.add(task);
    const { timeoutMs } = job.spec;
    const { runMs = timeoutMs ?? LAST_RESORT_MS, overhead } =
      ofJob.task ?? byOwner.get(job.owner)?.task ?? all.task ?? {};
    job.task = { ...job.task, runMs: Math.min(runMs, timeoutMs ?? Infinity), overhead };
  }
}
