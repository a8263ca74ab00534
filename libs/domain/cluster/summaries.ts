import {
  shapeOf,
  summarizeCommand,
  type GroupDetail,
  type GroupSummary,
  type JobSummary,
  type LiveAttemptSummary,
  type NodeDetail,
  type NodeSummary,
  type Quarantine,
} from '#contracts';
import type { Cluster } from './cluster.js';
import {
  type Attempt,
  type Group,
  type Job,
  type Node,
  nodeStateOf,
  serialOf,
  waitsAhead,
} from './entities.js';
import { pullsOf } from './jobs/images.js';
import { nodesOf } from './jobs/nodes-used.js';
import { usageOf } from './jobs/usage.js';
import { describeDrain, outlastsWindow } from './nodes/drain.js';
import { allowanceOf } from './queue/pending.js';

const LISTED_HOLDERS = 500;

export function jobStateOf(job: Job): 'RUNNING' | 'PENDING' {
  return job.attempts.size > 0 ? 'RUNNING' : 'PENDING';
}

export function waitOf(job: Job): JobSummary['waitsFor'] {
  const { tasks } = job;
  if (tasks.waitingCount === 0) return undefined;
  if (job.held) return 'release';
  if (tasks.waiting.length > 0) return allowanceOf(job) === 0 ? 'max-running' : undefined;
  return tasks.blockedCount > 0 ? 'dependencies' : 'backoff';
}

export function summarizeJob(job: Job): JobSummary {
  const { id, project, owner, spec, position, submittedAtMs, failure, delivery } = job;
  const { commandLine, commandCut } = summarizeCommand(spec.command);
  const { nodes, moreNodes } = nodesOf(job);
  const { gpu } = spec.demand;
  const tasks = job.tasks.counts();
  const queuedAhead = job.lost ? [...job.attempts].filter(waitsAhead).length : job.queuedAhead;
  tasks.waiting += queuedAhead;
  tasks.running -= queuedAhead;
  return {
    id,
    project,
    owner,
    account: job.unixAccount,
    state: jobStateOf(job),
    name: spec.name,
    commandLine,
    commandCut,
    image: spec.image && { reference: spec.image.reference, digest: spec.image.digest },
    pulling: pullsOf(job),
    group: spec.group,
    gpuMillis: gpu && gpu.count * gpu.shareMillis,
    nodes,
    moreNodes,
    shape: shapeOf(spec),
    tasks,
    lost: job.lost || undefined,
    queuedAhead: queuedAhead || undefined,
    blocked: job.tasks.blockedCount || undefined,
    held: job.held || undefined,
    preemptible: spec.preemptible,
    waitsFor: waitOf(job),
    retryOf: spec.retryOf,
    cancellation: job.cancellation,
    position,
    submittedAtMs,
    failure,
    delivery,
    usage: usageOf(job),
  };
}

export function summarizeAttempt(attempt: Attempt): LiveAttemptSummary {
  const { placed, placedAtMs, startedAtMs, pullingSinceMs, stopping, released, lost, preempted } = attempt;
  return {
    ...placed,
    serial: serialOf(attempt),
    address: attempt.node.offer.address,
    placedAtMs,
    startedAtMs,
    pullingSinceMs,
    stopping: stopping?.reason,
    released: released && true,
    queuedAhead: attempt.queuedAhead,
    lapsesAtMs: lost?.lapsesAtMs,
    preempted,
  };
}

type IsShown = (holder: { project: string }) => boolean;

/** Another project's jobs, and who owns them, are not told. */
function shownPartOf({ owner, strikes, probe, ...rest }: Quarantine, isShown: IsShown): Quarantine {
  const shown = strikes?.filter(isShown);
  const isOwnerShown = shown?.some((strike) => strike.owner === owner) || shown?.length === strikes?.length;
  return isOwnerShown
    ? { ...rest, owner, strikes: shown, probe }
    : { ...rest, owner: owner && 'another user', strikes: shown };
}

export function summarizeNode(cluster: Cluster, node: Node, isShown: IsShown = () => true): NodeSummary {
  const { name, offer, drain, maintenance, pause, withheldBytes, quarantines } = node;
  return {
    name,
    state: nodeStateOf(node),
    address: offer.address,
    version: offer.version,
    isolation: offer.isolation ?? 'shared',
    labels: offer.labels,
    capacity: offer.resources,
    used: { ...node.used },
    gpus: cluster.devices.gpusOn(node).map(({ key, ...gpu }) => gpu),
    attempts: node.attempts.size - [...(node.queuedAhead ?? [])].filter(waitsAhead).length,
    lost: (cluster.lost.size > 0 && [...node.attempts].filter(({ lost }) => lost).length) || undefined,
    bundles: node.bundles.size,
    drain: drain && describeDrain(drain),
    maintenance: maintenance && { atMs: maintenance.atMs, ...describeDrain(maintenance) },
    pause,
    withheldBytes,
    keepsResultsUntilMs: node.keepsResultsUntilMs,
    quarantines: quarantines.length > 0 ? quarantines.map((it) => shownPartOf(it, isShown)) : undefined,
  };
}

export function describeNode(cluster: Cluster, node: Node, isShown: IsShown = () => true): NodeDetail {
  const attempts = [...node.attempts]
    .filter((it) => !waitsAhead(it) && isShown(it.placed))
    .slice(0, LISTED_HOLDERS);
  const bundles = [...node.bundles].filter(({ group }) => isShown(group)).slice(0, LISTED_HOLDERS);
  return {
    ...summarizeNode(cluster, node, isShown),
    allowsAccounts: !!node.offer.allowsAccounts,
    images: node.offer.images,
    holders: attempts.map((attempt) => {
      const { serial, ...summary } = summarizeAttempt(attempt);
      return {
        ...summary,
        jobName: attempt.job.spec.name,
        outlastsWindow: outlastsWindow(cluster, attempt) || undefined,
      };
    }),
    reservations: bundles.map(({ group, index, devices }) => ({ group: group.name, bundle: index, devices })),
  };
}

export function summarizeGroup({
  name,
  project,
  owner,
  state,
  strategy,
  position,
  createdAtMs,
  bundles,
  preempted,
}: Group): GroupSummary {
  return {
    name,
    project,
    owner,
    state,
    strategy,
    position,
    createdAtMs,
    size: bundles.length,
    placed: bundles.filter(({ node }) => node).length,
    preempted,
  };
}

export function describeGroup(group: Group): GroupDetail {
  const bundles = group.bundles.map(({ demand, node, devices, attempts }) => ({
    demand,
    node: node?.name ?? null,
    devices,
    attempts: attempts.size,
  }));
  return { bundles, ...summarizeGroup(group) };
}
