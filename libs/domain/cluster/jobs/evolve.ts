import {
  indexesOf,
  type Cancellation,
  type EndedAttempt,
  type Failure,
  type JobSpec,
  type LedgerEvent,
  type Verdict,
} from '#contracts';
import { existing, weightOfJob, type Cluster } from '../cluster.js';
import { isCleared, workerOf, type Job, type MemberEnding } from '../entities.js';
import { timeOf, type Evolvers } from '../evolver.js';
import { isFailure, noteFailure, noteStart, noteSuccess, trackDelays } from '../failures/record.js';
import { holdAttempt, releaseAttempt, removeAttempt, setLost, setPreempted } from '../holdings.js';
import { releaseAllRooms, releaseRooms } from '../preemption/evolve.js';
import { groupOf } from '../queue/pending.js';
import { noteDelivery, settleResults } from './delivery.js';
import { linkJob, unlinkJob } from './dependencies.js';
import { IndexRanges } from './index-ranges.js';
import { noteNode } from './nodes-used.js';
import { Tasks } from './tasks.js';
import { unixAccountFor } from './unix-account.js';
import { noteUsage } from './usage.js';
import { decisiveEnding, isSuccess } from './verdict.js';

/** A worker that is out of contact gets no more than these when it returns. */
const KEPT_SIGNALS = 64;

type NewJob = Pick<Job, 'id' | 'project' | 'owner' | 'unixAccount' | 'spec' | 'position' | 'submittedAtMs'>;

export function addJob(
  cluster: Cluster,
  { id, project, owner, unixAccount, spec, position, submittedAtMs }: NewJob,
): Job {
  // Spelled out, so that every job has one compact layout in memory.
  const job: Job = {
    id,
    project,
    owner,
    unixAccount,
    account: cluster.shares.open(project, owner, position),
    preemptions: undefined,
    spec,
    revision: undefined,
    position,
    submittedAtMs,
    weightBytes: weightOfJob(spec),
    held: false,
    parents: undefined,
    dependents: undefined,
    tasks: new Tasks(spec),
    attempts: new Set(),
    lost: 0,
    queuedAhead: 0,
    failure: undefined,
    hasStarted: false,
    failures: 0,
    streaks: undefined,
    cancelPosition: undefined,
    cancellation: undefined,
    endings: undefined,
    results: undefined,
    delivery: undefined,
    usage: undefined,
    ranOn: undefined,
  };
  cluster.jobs.set(id, job);
  cluster.jobIndex.add(job);
  linkJob(cluster, job);
  cluster.backlog.add(project, job.weightBytes);
  groupOf(cluster, job)?.jobs.add(job);
  return job;
}

function respecify({ backlog }: Cluster, job: Job, spec: JobSpec): void {
  const { weightBytes } = job;
  job.spec = spec;
  job.tasks.respecify(spec);
  job.weightBytes = weightOfJob(spec);
  backlog.add(job.project, job.weightBytes - weightBytes);
}

function failureOf(ended: EndedAttempt): Failure {
  const { task, node, reason, exitCode, signal, message, peakMemoryBytes, noImage } = ended;
  return { task, node, reason, exitCode, signal, message, peakMemoryBytes, noImage };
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

export function cancellationOf(event: LedgerEvent<'job.cancelling' | 'task.cancelling'>): Cancellation {
  const { reason, note, dependency } = event.data;
  const by = reason === 'requested' || reason === 'group-removed' ? event.actor : undefined;
  const partial = event.type === 'task.cancelling' || undefined;
  return { reason, note, dependency, by, atMs: timeOf(event), partial };
}

export const jobEvolvers: Evolvers<'job' | 'task' | 'attempt' | 'gang' | 'tunnel'> = {
  'job.submitted'(cluster, event) {
    const { job: id, project, owner, account: unixAccount, spec } = event.data;
    const { position } = event;
    const job = addJob(cluster, {
      id,
      project,
      owner,
      unixAccount,
      spec,
      position,
      submittedAtMs: timeOf(event),
    });
    for (const range of indexesOf(spec)) job.tasks.add(spec.dependencies ? 'blocked' : 'waiting', ...range);
  },
  'job.unblocked'(cluster, { data: { job, tasks } }) {
    existing(cluster.jobs, job).tasks.unblock(tasks === undefined ? undefined : IndexRanges.parse(tasks));
  },
  'job.held'(cluster, { data }) {
    existing(cluster.jobs, data.job).held = true;
  },
  'job.released'(cluster, { data }) {
    existing(cluster.jobs, data.job).held = false;
  },
  'job.updated'(cluster, { position, data }) {
    const job = existing(cluster.jobs, data.job);
    const { spec } = job;
    respecify(cluster, job, {
      ...spec,
      priority: data.priority ?? spec.priority,
      maxRunning: (data.maxRunning ?? spec.maxRunning) || undefined,
      maxFailures: (data.maxFailures ?? spec.maxFailures) || undefined,
      timeoutMs: (data.timeoutMs ?? spec.timeoutMs) || undefined,
      demand: data.demand ?? spec.demand,
      maxMemoryBytes: data.maxMemoryBytes ?? spec.maxMemoryBytes,
    });
    if (data.demand) job.revision = position;
  },
  'job.pinned'(cluster, { data }) {
    const job = existing(cluster.jobs, data.job);
    const { image } = job.spec;
    respecify(cluster, job, { ...job.spec, image: image && { ...image, digest: data.digest } });
  },
  'task.cancelling'(cluster, event) {
    const job = existing(cluster.jobs, event.data.job);
    const tasks = IndexRanges.parse(event.data.tasks);
    job.cancellation ??= cancellationOf(event);
    if (event.data.dependency) job.tasks.ruleOut(tasks);
    job.tasks.cancelWaiting(tasks);
    for (const range of job.tasks.unfinished(tasks).ranges()) job.tasks.add('cancelling', ...range);
    settleResults(job);
    trackDelays(cluster, job);
  },
  'job.cancelling'(cluster, event) {
    const job = existing(cluster.jobs, event.data.job);
    job.cancelPosition = event.position;
    job.cancellation = cancellationOf(event);
    if (event.data.dependency) job.tasks.ruleOut();
    job.tasks.cancelWaiting();
    settleResults(job);
    trackDelays(cluster, job);
  },
  'job.recalled'(cluster, { data }) {
    for (const attempt of existing(cluster.nodes, data.node).queuedAhead ?? [])
      if (attempt.job.id === data.job) attempt.recalled = true;
  },
  'job.ended'(cluster, { data }) {
    const job = existing(cluster.jobs, data.job);
    releaseAllRooms(cluster, job);
    cluster.shares.close(job.account);
    cluster.jobs.delete(job.id);
    cluster.jobIndex.delete(job);
    unlinkJob(job);
    cluster.delayed.delete(job);
    cluster.backlog.add(job.project, -job.weightBytes);
    groupOf(cluster, job)?.jobs.delete(job);
  },

  'attempt.placed'(cluster, event) {
    const { admitByMs, leaseMs, backfilled, preemption, queuedAhead, ...placed } = event.data;
    if (preemption) releaseRooms(cluster, preemption.position);
    const job = existing(cluster.jobs, placed.job);
    job.tasks.start(placed.task);
    const attempt = {
      placed,
      position: event.position,
      placedAtMs: timeOf(event),
      unixAccount: unixAccountFor(job, placed.task, existing(cluster.nodes, placed.node)),
      admitByMs,
      leaseMs,
      backfilled,
      preemption,
      queuedAhead,
    };
    holdAttempt(cluster, attempt, placed.group !== undefined);
  },
  'attempt.admitted'(cluster, { data }) {
    const attempt = existing(cluster.attempts, data.attempt);
    attempt.admitted = { port: data.port };
    attempt.pullingSinceMs = undefined;
  },
  'attempt.pulling'(cluster, event) {
    existing(cluster.attempts, event.data.attempt).pullingSinceMs = timeOf(event);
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
    attempt.pullingSinceMs = undefined;
    noteStart(cluster, attempt.job, data.node);
  },
  'attempt.stopping'(cluster, { data: { attempt, reason, termAtMs, killAtMs, causePosition } }) {
    existing(cluster.attempts, attempt).stopping = { reason, termAtMs, killAtMs, causePosition };
  },
  'attempt.signalled'(cluster, event) {
    const { signal, to, warnsOf, causePosition } = event.data;
    const attempt = existing(cluster.attempts, event.data.attempt);
    const [position, atMs] = [event.position, timeOf(event)];
    const sent = { position, atMs, signal, to, isWarning: warnsOf && (true as const) };
    attempt.signals = [...(attempt.signals ?? []), sent].slice(-KEPT_SIGNALS);
    if (warnsOf) attempt.warnedOf = { ...warnsOf, causePosition: causePosition ?? position, atMs };
  },
  'attempt.requeued'(cluster, { position, data }) {
    existing(cluster.attempts, data.attempt).requeuedAt = position;
  },
  'attempt.preempted'(cluster, { data: { attempt, rule, causePosition, killAtMs } }) {
    setPreempted(cluster, existing(cluster.attempts, attempt), { rule, causePosition, killAtMs });
  },
  'attempt.lost'(cluster, { position, data }) {
    const attempt = existing(cluster.attempts, data.attempt);
    const under = { worker: workerOf(attempt.node), generation: attempt.node.registration.generation };
    setLost(cluster, attempt, { position, lapsesAtMs: data.lapsesAtMs, ...under });
  },
  'attempt.found': (cluster, { data }) =>
    setLost(cluster, existing(cluster.attempts, data.attempt), undefined),
  'attempt.released': (cluster, event) =>
    releaseAttempt(
      cluster,
      existing(cluster.attempts, event.data.attempt),
      timeOf(event),
      event.data.successor,
    ),
  'attempt.ended'(cluster, event) {
    const { data } = event;
    const attempt = existing(cluster.attempts, data.attempt);
    const { job, node } = attempt;
    const cleared = isCleared(attempt);
    removeAttempt(cluster, attempt, data.successor);
    if (attempt.preempted) job.tasks.notePreempted(data.task);
    noteDelivery(attempt, data);
    noteUsage(job, data);
    noteNode(job, data);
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
    job.tasks.settle(data.task, data.verdict, cleared && data.reason !== 'DECLINED', attempt.position);
    if (job.results) settleResults(job, [data.task]);
    if (data.verdict.outcome === 'FAILED') job.failure ??= failureOf(data);
    noteVerdict(cluster, job, data, data.verdict, event);
  },
  'gang.settled'(cluster, event) {
    const { data } = event;
    const job = existing(cluster.jobs, data.job);
    const decisive = decisiveEnding(job);
    if (decisive) noteVerdict(cluster, job, decisive, data.verdict, event);
    job.tasks.settle(0, data.verdict, job.endings?.some(({ cleared }) => cleared) ?? false);
    job.endings = undefined;
    job.failure = data.failure;
    settleResults(job);
  },
  'tunnel.opened': () => undefined,
};
