import type { EndedAttempt, Failure, Verdict } from '#contracts';
import { existing, type Cluster } from '../cluster.js';
import { timeOf, type Evolvers } from '../evolver.js';
import { bundleAt, type Group } from '../groups/group.js';
import { holdAttempt, releaseAttempt } from '../holdings.js';
import { isCleared } from './attempt.js';
import { historyOf, newJob, waitingTasks, type Job } from './job.js';

/** A cancelled job may outlive its group, and the name may by then be another group's. */
export function groupOf(cluster: Cluster, job: Job): Group | undefined {
  const group = job.spec.group === undefined ? undefined : cluster.groups.get(job.spec.group);
  return group && group.position < job.position ? group : undefined;
}

export function addJob(cluster: Cluster, job: Job): void {
  cluster.jobs.set(job.id, job);
  cluster.backlog.add(job.project, job.weightBytes);
  groupOf(cluster, job)?.jobs.add(job);
}

function failureOf(ended: EndedAttempt): Failure {
  const { task, node, reason, exitCode, signal, message, peakMemoryBytes } = ended;
  return { task, node, reason, exitCode, signal, message, peakMemoryBytes };
}

/** `task` is 0 for a gang, whose verdict holds for all its tasks. */
function applyVerdict(job: Job, task: number, verdict: Verdict, ran: boolean): void {
  if (verdict.outcome === 'REQUEUED') {
    const { attempts, spent, memoryBytes } = historyOf(job, task);
    job.histories.set(task, {
      attempts: attempts + Number(ran),
      spent: verdict.spends ? { ...spent, [verdict.spends]: spent[verdict.spends] + 1 } : spent,
      memoryBytes: verdict.memoryBytes ?? memoryBytes,
    });
    if (!job.spec.gang) job.requeued.add(task);
    return;
  }
  job.histories.delete(task);
  job[COUNTERS[verdict.outcome]] += job.spec.gang ? job.spec.tasks : 1;
}

const COUNTERS = { SUCCEEDED: 'succeeded', FAILED: 'failed', CANCELLED: 'cancelled' } as const;

export const jobEvolvers: Evolvers<'job' | 'attempt' | 'gang'> = {
  'job.submitted'(cluster, event) {
    const { job: id, project, owner, spec } = event.data;
    const { position } = event;
    addJob(
      cluster,
      newJob({
        id,
        project,
        owner,
        spec,
        position,
        submittedAtMs: timeOf(event),
        nextTask: 0,
        succeeded: 0,
        failed: 0,
        cancelled: 0,
      }),
    );
  },
  'job.cancelling'(cluster, { position, data }) {
    const job = existing(cluster.jobs, data.job);
    job.cancelPosition = position;
    job.cancelled += waitingTasks(job);
    job.nextTask = job.spec.tasks;
    job.requeued.clear();
  },
  'job.ended'(cluster, { data }) {
    const job = existing(cluster.jobs, data.job);
    cluster.jobs.delete(job.id);
    cluster.backlog.add(job.project, -job.weightBytes);
    groupOf(cluster, job)?.jobs.delete(job);
  },

  'attempt.placed'(cluster, event) {
    const { admitByMs, ...placed } = event.data;
    const bundle =
      placed.group === undefined
        ? undefined
        : bundleAt(existing(cluster.groups, placed.group), placed.bundle ?? 0);
    const { job } = holdAttempt(
      cluster,
      { placed, position: event.position, placedAtMs: timeOf(event), admitByMs },
      bundle,
    );
    job.requeued.delete(placed.task);
    job.nextTask = Math.max(job.nextTask, placed.task + 1);
  },
  'attempt.admitted'(cluster, { data }) {
    existing(cluster.attempts, data.attempt).admitted = { port: data.port };
  },
  'attempt.cleared'(cluster, { data }) {
    const attempt = existing(cluster.attempts, data.attempt);
    attempt.admitByMs = undefined;
    attempt.leader = data.leader;
    cluster.admitting.delete(attempt);
  },
  'attempt.started'(cluster, { data }) {
    existing(cluster.attempts, data.attempt).startedAtMs = data.startedAtMs;
  },
  'attempt.stopping'(cluster, { data: { attempt, reason, killAtMs, causePosition } }) {
    existing(cluster.attempts, attempt).stopping = { reason, killAtMs, causePosition };
  },
  'attempt.ended'(cluster, { data }) {
    const attempt = existing(cluster.attempts, data.attempt);
    const { job } = attempt;
    const cleared = isCleared(attempt);
    releaseAttempt(cluster, attempt);
    if (!data.verdict) return void (job.endings ??= []).push({ ...failureOf(data), cleared });
    applyVerdict(job, data.task, data.verdict, cleared && data.reason !== 'DECLINED');
    if (data.verdict.outcome === 'FAILED') job.failure ??= failureOf(data);
  },
  'gang.settled'(cluster, { data }) {
    const job = existing(cluster.jobs, data.job);
    applyVerdict(job, 0, data.verdict, job.endings?.some(({ cleared }) => cleared) ?? false);
    job.endings = undefined;
    job.failure = data.failure;
  },
};
