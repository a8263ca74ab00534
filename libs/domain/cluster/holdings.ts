// Who holds what of a node, and of a share. Resources and devices are charged and released only here.
import type { DeviceGrant, Resources } from '#contracts';
import { addTo } from '../fit/index.js';
import { existing, type Cluster } from './cluster.js';
import { bundleAt, type Attempt, type Bundle, type Node } from './entities.js';
import { amountsOf } from './projects/amounts.js';
import type { Account } from './projects/shares.js';

function chargeNode(
  cluster: Cluster,
  node: Node,
  account: Account,
  resources: Resources,
  devices: DeviceGrant[] | undefined,
  sign: 1 | -1,
): void {
  addTo(node.used, resources, sign);
  cluster.shares.charge(account, 'held', amountsOf(resources, devices), sign);
  if (devices && sign > 0) cluster.devices.take(devices);
  else if (devices) cluster.devices.release(devices);
}

function chargeVictim(cluster: Cluster, attempt: Attempt, sign: 1 | -1): void {
  const { job, placed } = attempt;
  cluster.shares.charge(job.account, 'leaving', amountsOf(placed.resources, placed.devices), sign);
  if (sign > 0) cluster.victims.add(attempt);
  else cluster.victims.delete(attempt);
}

function charge(cluster: Cluster, attempt: Attempt, sign: 1 | -1): void {
  const { job, node, bundle, placed } = attempt;
  if (bundle) addTo(bundle.used, placed.resources, sign);
  else chargeNode(cluster, node, job.account, placed.resources, placed.devices, sign);
  if (cluster.victims.has(attempt)) chargeVictim(cluster, attempt, -1);
}

/** A victim is in no bundle. It keeps what it holds, but that is now known to come free. */
export function setPreempted(cluster: Cluster, attempt: Attempt, preempted: Attempt['preempted']): void {
  attempt.preempted = preempted;
  if (!attempt.released) chargeVictim(cluster, attempt, 1);
}

export function holdAttempt(
  cluster: Cluster,
  {
    placed,
    position,
    placedAtMs,
    unixAccount,
    admitByMs,
    leaseMs,
    backfilled,
    preemption,
    released,
    queuedAhead,
  }: Pick<
    Attempt,
    | 'placed'
    | 'position'
    | 'placedAtMs'
    | 'unixAccount'
    | 'admitByMs'
    | 'leaseMs'
    | 'backfilled'
    | 'preemption'
    | 'queuedAhead'
  > &
    Partial<Pick<Attempt, 'released'>>,
  inBundle: boolean,
): Attempt {
  const job = existing(cluster.jobs, placed.job);
  const node = existing(cluster.nodes, placed.node);
  const bundle = inBundle
    ? bundleAt(existing(cluster.groups, placed.group ?? ''), placed.bundle ?? 0)
    : undefined;
  const attempt: Attempt = {
    id: placed.attempt,
    job,
    node,
    bundle,
    placed,
    position,
    placedAtMs,
    unixAccount,
    admitByMs,
    admitted: undefined,
    pullingSinceMs: undefined,
    leaseMs,
    backfilled,
    preemption,
    preempted: undefined,
    lost: undefined,
    leader: undefined,
    startedAtMs: undefined,
    stopping: undefined,
    requeuedAt: undefined,
    signals: undefined,
    warnedOf: undefined,
    released,
    queuedAhead,
    recalled: undefined,
  };
  cluster.attempts.set(attempt.id, attempt);
  if (admitByMs !== undefined) cluster.admitting.add(attempt);
  cluster.attemptsByOwner.set(job.owner, (cluster.attemptsByOwner.get(job.owner) ?? new Set()).add(attempt));
  job.attempts.add(attempt);
  job.account.attempts.add(attempt);
  if (job.spec.preemptible) cluster.preemptible.add(job);
  node.attempts.add(attempt);
  bundle?.attempts.add(attempt);
  if (released) node.released++;
  else if (queuedAhead) {
    (node.queuedAhead ??= new Set()).add(attempt);
    job.queuedAhead++;
  } else charge(cluster, attempt, 1);
  return attempt;
}

function dequeue(attempt: Attempt): void {
  const { job, node } = attempt;
  if (!node.queuedAhead?.delete(attempt)) throw new Error(`attempt ${attempt.id} is not queued ahead`);
  if (node.queuedAhead.size === 0) node.queuedAhead = undefined;
  job.queuedAhead--;
  attempt.queuedAhead = undefined;
}

/** A successor is of the same job and size, so what is charged stays as it is. */
function letGo(cluster: Cluster, attempt: Attempt, successor: string | undefined): void {
  if (attempt.queuedAhead) dequeue(attempt);
  else if (successor !== undefined) dequeue(existing(cluster.attempts, successor));
  else charge(cluster, attempt, -1);
}

/** A lost attempt keeps what it holds. */
export function setLost(cluster: Cluster, attempt: Attempt, lost: Attempt['lost']): void {
  attempt.job.lost += Number(!!lost) - Number(!!attempt.lost);
  attempt.lost = lost;
  if (lost) cluster.lost.add(attempt);
  else cluster.lost.delete(attempt);
}

/** Frees all that the attempt holds, and leaves it live. */
export function releaseAttempt(cluster: Cluster, attempt: Attempt, atMs: number, successor?: string): void {
  if (attempt.released) throw new Error(`attempt ${attempt.id} is released twice`);
  letGo(cluster, attempt, successor);
  attempt.bundle?.attempts.delete(attempt);
  attempt.bundle = undefined;
  attempt.released = { atMs };
  attempt.node.released++;
}

export function removeAttempt(cluster: Cluster, attempt: Attempt, successor?: string): void {
  if (attempt.lost) setLost(cluster, attempt, undefined);
  if (attempt.released) attempt.node.released--;
  else letGo(cluster, attempt, successor);
  cluster.attempts.delete(attempt.id);
  cluster.admitting.delete(attempt);
  const owned = cluster.attemptsByOwner.get(attempt.job.owner);
  if (owned?.delete(attempt) && owned.size === 0) cluster.attemptsByOwner.delete(attempt.job.owner);
  attempt.job.attempts.delete(attempt);
  attempt.job.account.attempts.delete(attempt);
  if (attempt.job.attempts.size === 0) cluster.preemptible.delete(attempt.job);
  attempt.node.attempts.delete(attempt);
  attempt.bundle?.attempts.delete(attempt);
}

export function holdBundle(
  cluster: Cluster,
  bundle: Bundle,
  node: Node,
  devices: DeviceGrant[] | undefined,
): void {
  bundle.node = node;
  bundle.devices = devices;
  node.bundles.add(bundle);
  chargeNode(cluster, node, bundle.group.account, bundle.demand, devices, 1);
}

/** Attempts that are still stopping in the bundle keep their share of the node until they end. */
export function releaseBundle(cluster: Cluster, bundle: Bundle): void {
  if (!bundle.node) return;
  chargeNode(cluster, bundle.node, bundle.group.account, bundle.demand, bundle.devices, -1);
  for (const attempt of bundle.attempts) {
    charge(cluster, attempt, -1);
    attempt.bundle = undefined;
    charge(cluster, attempt, 1);
  }
  bundle.attempts.clear();
  bundle.node.bundles.delete(bundle);
  bundle.node = undefined;
  bundle.devices = undefined;
}
