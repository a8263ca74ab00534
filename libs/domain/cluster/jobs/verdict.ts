import { formatBytes, type Ending, type EndReason, type Failure, type Verdict } from '#contracts';
import type { Context } from '../decision.js';
import { isCancelled, type Attempt, type Job, type MemberEnding } from '../entities.js';
import { mayStartElsewhere } from '../failures/exclusion.js';
import { backoffMsOf } from '../failures/record.js';
import { escalate } from './escalation.js';

/** Bounds the harm of a task that takes its machine down. */
export const MAX_LOSSES = 10;

export interface Judgement {
  verdict: Verdict;
  /** Why the task is given up, where its ending alone does not say. */
  message?: string;
}

export function isSuccess({ reason, exitCode }: Pick<Ending, 'reason' | 'exitCode'>): boolean {
  return reason === 'EXITED' && exitCode === 0;
}

const requeued = (terms: Omit<Verdict, 'outcome'> = {}): Judgement => ({
  verdict: { outcome: 'REQUEUED', ...terms },
});
const failed = (message?: string): Judgement => ({ verdict: { outcome: 'FAILED' }, message });

function afterOverrun(
  context: Context,
  job: Job,
  { task, peakMemoryBytes }: Failure,
  reservedBytes: number,
): Judgement {
  // The job was given more while this attempt ran.
  if (job.tasks.demandOf(task).memoryBytes > reservedBytes && !job.spec.atMostOnce)
    return requeued({ spends: 'escalation' });
  const memoryBytes = job.spec.atMostOnce ? undefined : escalate(context, job, task, peakMemoryBytes ?? 0);
  if (memoryBytes !== undefined) return requeued({ spends: 'escalation', memoryBytes });
  const peak =
    peakMemoryBytes === undefined ? '' : `it reached a peak of ${formatBytes(peakMemoryBytes)}, and `;
  if (reservedBytes === 0) {
    const end = job.spec.atMostOnce ? 'an at-most-once task is never run again' : 'no reservation would fit';
    return failed(`it reserved no memory (pass --memory), ${peak || 'and '}${end}`);
  }
  if (job.spec.atMostOnce) return failed(`${peak}an at-most-once task is never run again`);
  const ceiling =
    reservedBytes === job.spec.maxMemoryBytes ? "is the job's maximum" : 'is the most that fits';
  return failed(`${peak}its reservation of ${formatBytes(reservedBytes)} ${ceiling}`);
}

function afterFailure({ cluster, nowMs }: Context, job: Job, task: number): Judgement {
  const { retry } = job.tasks.historyOf(task).spent;
  if (retry >= job.spec.retries) return failed();
  const backoffMs = backoffMsOf(cluster, retry);
  return requeued({ spends: 'retry', notBeforeMs: backoffMs > 0 ? nowMs + backoffMs : undefined });
}

/** `ran` is false only when it is certain that no process was started. */
export function judge(context: Context, { job, placed }: Attempt, ending: Failure, ran: boolean): Judgement {
  const { task } = ending;
  if (isSuccess(ending)) return { verdict: { outcome: 'SUCCEEDED' } };
  if (isCancelled(job, task)) return { verdict: { outcome: 'CANCELLED' } };
  const { spent } = job.tasks.historyOf(task);
  switch (ending.reason) {
    case 'EXITED':
    case 'TIMEOUT':
      return afterFailure(context, job, task);
    case 'START_FAILED':
      return mayStartElsewhere(context, job, ending) ? requeued() : afterFailure(context, job, task);
    case 'OOM':
      return afterOverrun(context, job, ending, placed.resources.memoryBytes);
    default:
      if (!ran) return requeued();
      if (job.spec.atMostOnce)
        return failed('it may have started, and an at-most-once task is never run again');
      if (ending.reason !== 'NODE_LOST') return requeued();
      return spent.loss < MAX_LOSSES
        ? requeued({ spends: 'loss' })
        : failed(`its node was lost ${MAX_LOSSES + 1} times`);
  }
}

/** When one member goes, the others often fail in turn. So causes from outside the job come first. */
const ROOT_CAUSES: EndReason[][] = [
  ['NODE_LOST'],
  ['OOM'],
  ['DRAINED', 'GROUP_MOVED', 'PREEMPTED', 'REQUEUED'],
  ['EXITED', 'TIMEOUT', 'START_FAILED'],
];

/** The ending after which the other members are stopped. */
export function stoppingEnding({ spec, endings = [] }: Job): MemberEnding | undefined {
  return endings.find((ending) => !isSuccess(ending) || (spec.endsWithLeader && ending.task === 0));
}

/** The ending that a gang is judged by. */
export function decisiveEnding(job: Job): MemberEnding | undefined {
  const { endings = [] } = job;
  const first = stoppingEnding(job);
  if (first && isSuccess(first)) return first;
  const troubles = endings.filter((ending) => !isSuccess(ending));
  const causes = ROOT_CAUSES.flatMap(
    (reasons) => troubles.find(({ reason }) => reasons.includes(reason)) ?? [],
  );
  return causes[0] ?? troubles[0] ?? endings[0];
}
