// What gcs does about preemptions under way: it stops the victims, and places the work once its room is free.
import type { EventData } from '#contracts';
import type { NodeInfo } from '../../fit/index.js';
import type { Cluster } from '../cluster.js';
import type { Context, Decision } from '../decision.js';
import {
  type Attempt,
  graceOf,
  type Group,
  isJob,
  type Job,
  type Node,
  type Preemption,
} from '../entities.js';
import { enforceEviction } from '../jobs/signals.js';
import { nodeInfoOf } from '../node-info.js';
import { amountIn, amountsOfPlaced } from '../projects/amounts.js';
import { limitsOn } from '../projects/quotas.js';
import { type Pending, pendingOf } from '../queue/pending.js';
import { place, refusalOf } from '../queue/placement.js';
import { peakLoad, roomBeside } from './load.js';

type Dropped = EventData<'preemption.dropped'>;

/** These pass by themselves, as victims go. */
const PASSING = new Set([
  'no-room',
  'task-limit',
  'devices-taken',
  'node-paused',
  'size-withheld',
  'over-limit',
]);

export function beneficiaryOf(
  owner: Job | Group,
  task: number,
): Pick<Dropped, 'project' | 'job' | 'task' | 'group'> {
  const { project } = owner;
  return isJob(owner) ? { job: owner.id, project, task } : { group: owner.name, project };
}

/** The members of a gang go together, so that it can write one checkpoint. */
export function* evictVictims(context: Context, victims: Iterable<Attempt>): Decision {
  const alike = new Map<string, Attempt[]>();
  for (const attempt of victims) {
    const key = `${attempt.job.id} ${attempt.preempted?.causePosition}`;
    const others = alike.get(key) ?? [];
    alike.set(key, others);
    others.push(attempt);
  }
  for (const attempts of alike.values()) {
    const [{ job, preempted }] = attempts as [Attempt];
    const graceMs = graceOf(context.cluster.rules, job);
    if (preempted) yield* enforceEviction(context, attempts, { reason: 'PREEMPTED', ...preempted, graceMs });
  }
}

/** The work as it would be pending without its preemptions, unless it no longer waits for this very room. */
function pendingBehind(cluster: Cluster, { owner, task, position, rooms }: Preemption): Pending | undefined {
  const plain = { ...owner, preemptions: undefined };
  const pending = pendingOf(cluster, plain).find(({ tasks }) => tasks?.has(task) ?? true);
  const isChanged = isJob(owner)
    ? (owner.revision ?? 0) > position
    : pending?.request.demands.length !== rooms.length;
  return pending && !isChanged ? { ...pending, owner } : undefined;
}

/** By what is in use now, and what earlier preemptions need. What is kept for later ones is covered by their own victims. */
function refusalNow(
  { cluster, nowMs }: Context,
  pending: Pending,
  { rooms, position }: Preemption,
): string | undefined {
  const need = amountsOfPlaced(pending.request, rooms);
  for (const { account, resource, limit, needed } of limitsOn(pending.owner.account, need))
    if (amountIn(account.held, resource) + needed > limit) return 'over-limit';
  const nodes = new Set(rooms.flatMap(({ node }) => cluster.nodes.get(node) ?? []));
  const grants = (rooms.some(({ devices }) => devices) ? [...nodes] : [])
    .flatMap(({ kept }) => [...kept])
    .flatMap(({ preemption, devices = [] }) => (preemption >= position ? devices : []));
  const infoOf = (node: Node): NodeInfo => ({
    ...nodeInfoOf(cluster.devices, { ...node, kept: new Set() }),
    ...roomBeside(node, peakLoad(node, position)),
  });
  const placements = rooms.map(({ node, devices }) => {
    const known = cluster.nodes.get(node);
    return { node, devices, inventory: known && cluster.devices.versionFor(known) };
  });
  cluster.devices.release(grants);
  try {
    return refusalOf(cluster, pending, placements, { startsAtMs: nowMs, infoOf });
  } finally {
    cluster.devices.take(grants);
  }
}

function* settle(context: Context, preemption: Preemption): Decision {
  const { owner, task, position, rooms, untilMs } = preemption;
  const pending = pendingBehind(context.cluster, preemption);
  const refusal = pending ? refusalNow(context, pending, preemption) : 'not-eligible';
  if (pending && !refusal) {
    const guarantee = rooms[0]?.guarantee;
    return yield* place(context, owner, task, rooms, { preemption: { position, guarantee } });
  }
  const isPassing = PASSING.has(refusal ?? '');
  if (isPassing && context.nowMs < untilMs) return;
  const because = isPassing ? 'expired' : refusal === 'not-eligible' ? 'withdrawn' : 'node-unusable';
  yield {
    type: 'preemption.dropped',
    data: { ...beneficiaryOf(owner, task), preemption: position, because },
  };
}

export function* enforcePreemptions(context: Context): Decision {
  yield* evictVictims(context, context.cluster.victims);
  for (const preemption of context.cluster.preemptions.values()) yield* settle(context, preemption);
}
