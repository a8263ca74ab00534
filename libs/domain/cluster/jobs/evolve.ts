import type { EndedAttempt, Failure, LedgerEvent, Verdict } from '#contracts';
import { existing, weightOf, type Cluster } from '../cluster.js';
import { isCleared, workerOf, type Job, type MemberEnding } from '../entities.js';
import { timeOf, type Evolvers } from '../evolver.js';
import { isFailure, noteFailure, noteStart, noteSuccess, trackDelays } from '../failures/record.js';
import { holdAttempt, releaseAttempt, removeAttempt, setLost } from '../holdings.js';
import { groupOf } from '../queue/pending.js';
import { noteDelivery, settleResults } from './delivery.js';
import { Tasks } from './tasks.js';
import { decisiveEnding, isSuccess } from './verdict.js';

type NewJob = Pick<Job, 'id' | 'project' | 'owner' | 'spec' | 'position' | 'submittedAtMs'>;

export function addJob(cluster: Cluster, { id, project, owner, spec, position, submittedAtMs }: NewJob): Job {
  // Spelled out, so that every job has one compact layout in memory.
  const job: Job = {
    id,
    project,
    owner,
    spec,
    position,
    submittedAtMs,
    weightBytes: weightOf(spec),
    tasks: new Tasks(spec),
    attempts: new Set(),
    lost: 0,
    failure: undefined,
    hasStarted: false,
    failures: 0,
    streaks: undefined,
    cancelPosition: undefined,
    endings: undefined,
    results: undefined,
    delivery: undefined,
  };
  cluster.jobs.set(id, job);
  cluster.backlog.add(project, job.weightBytes);
  groupOf(cluster, job)?.jobs.add(job);
  return job;
}

function failureOf(ended: EndedAttempt): Failure {
  const { task, node, reason, exitCode, signal, message, peakMemoryBytes } = ended;
  return { task, node, reason, exitCode, signal, message, peakMemoryBytes };
}

function noteVerdict(
  cluster: Cluster,
  job: Job,
  ending: Omit<MemberEnding, 'cleared'>,
  verdict: Verdict,
  event: LedgerEvent,
): void {
  if (!isFailure(ending, verdict)) return;
  noteFailure(cluster, job, ending, {
    position: event.position,
    placedAtMs: ending.placedAtMs,
    endedAtMs: timeOf(event),
  });
  if (verdict.notBeforeMs !== undefined) cluster.delayed.add(job);
}

export const jobEvolvers: Evolvers<'job' | 'attempt' | 'gang' | 'tunnel'> = {
  'job.submitted'(cluster, event) {
    const { job: id, project, owner, spec } = event.data;
    const { position } = event;
    const job = addJob(cluster, { id, project, owner, spec, position, submittedAtMs: timeOf(event) });
    job.tasks.add('waiting', 0, spec.tasks);
  },
  'job.cancelling'(cluster, { position, data }) {
    const job = existing(cluster.jobs, data.job);
    job.cancelPosition = position;
    job.tasks.cancelWaiting();
    settleResults(job);
    trackDelays(cluster, job);
  },
  'job.ended'(cluster, { data }) {
    const job = existing(cluster.jobs, data.job);
    cluster.jobs.delete(job.id);
    cluster.delayed.delete(job);
    cluster.backlog.add(job.project, -job.weightBytes);
    groupOf(cluster, job)?.jobs.delete(job);
  },

  'attempt.placed'(cluster, event) {
    const { admitByMs, leaseMs, ...placed } = event.data;
    existing(cluster.jobs, placed.job).tasks.start(placed.task);
    const attempt = { placed, position: event.position, placedAtMs: timeOf(event), admitByMs, leaseMs };
    holdAttempt(cluster, attempt, placed.group !== undefined);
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
    const attempt = existing(cluster.attempts, data.attempt);
    attempt.startedAtMs = data.startedAtMs;
    noteStart(cluster, attempt.job, data.node);
  },
  'attempt.stopping'(cluster, { data: { attempt, reason, killAtMs, causePosition } }) {
    existing(cluster.attempts, attempt).stopping = { reason, killAtMs, causePosition };
  },
  'attempt.lost'(cluster, { position, data }) {
    const attempt = existing(cluster.attempts, data.attempt);
    const under = { worker: workerOf(attempt.node), generation: attempt.node.registration.generation };
    setLost(cluster, attempt, { position, lapsesAtMs: data.lapsesAtMs, ...under });
  },
  'attempt.found': (cluster, { data }) =>
    setLost(cluster, existing(cluster.attempts, data.attempt), undefined),
  'attempt.released': (cluster, event) =>
    releaseAttempt(cluster, existing(cluster.attempts, event.data.attempt), timeOf(event)),
  'attempt.ended'(cluster, event) {
    const { data } = event;
    const attempt = existing(cluster.attempts, data.attempt);
    const { job, node } = attempt;
    const cleared = isCleared(attempt);
    removeAttempt(cluster, attempt);
    noteDelivery(job, data);
    if (data.results?.kept)
      node.keepsResultsUntilMs = Math.max(
        node.keepsResultsUntilMs ?? 0,
        timeOf(event) + data.results.kept.forMs,
      );
    if (data.startedAtMs !== undefined) noteStart(cluster, job, data.node);
    if (isSuccess(data)) noteSuccess(cluster, job, node, event.position);
    if (!data.verdict) {
      job.endings ??= [];
      job.endings.push({ ...failureOf(data), cleared, placedAtMs: data.placedAtMs });
      return;
    }
    job.tasks.settle(data.task, data.verdict, cleared && data.reason !== 'DECLINED');
    if (job.results) settleResults(job, [data.task]);
    if (data.verdict.outcome === 'FAILED') job.failure ??= failureOf(data);
    noteVerdict(cluster, job, data, data.verdict, event);
  },
  'gang.settled'(cluster, event) {
    const { data } = event;
    const job = existing(cluster.jobs, data.job);
    const decisive = decisiveEnding(job.endings ?? []);
    if (decisive) noteVerdict(cluster, job, decisive, data.verdict, event);
    job.tasks.settle(0, data.verdict, job.endings?.some(({ cleared }) => cleared) ?? false);
    job.endings = undefined;
    job.failure = data.failure;
    settleResults(job);
  },
  'tunnel.opened': () => undefined,
};
