// gcs's recheck of a proposed preemption: each victim by its rule, and then the work on the room that they leave.
import type { Demand, DeviceGrant, PreemptionRule, Proposal } from '#contracts';
import { type NodeInfo, resourcesOf } from '../../fit/index.js';
import type { Cluster } from '../cluster.js';
import type { Context, Decision } from '../decision.js';
import { type Attempt, type Bundle, isJob, type Node, referenceTo } from '../entities.js';
import { nodeInfoOf, roomAfterVictims } from '../node-info.js';
import { amountsOfPlaced } from '../projects/amounts.js';
import { excessOf } from '../projects/quotas.js';
import { groupNameOf, type Pending } from '../queue/pending.js';
import { pendingFor, type Refusal, refusalOf } from '../queue/placement.js';
import { beneficiaryOf, evictVictims } from './enforce.js';
import { isRule, noticeMsOf, PreemptionRules, type Victim, victimOfAttempt, victimOfGroup } from './rules.js';

/** How long after the last victim's kill the room is kept, for a worker that is slow to report. */
const PATIENCE_MS = 60_000;

type Preempt = Extract<Proposal, { kind: 'preempt' }>;

function victimNamed({ attempts, groups }: Cluster, named: Preempt['victims'][number]): Victim | undefined {
  if ('attempt' in named) {
    const attempt = attempts.get(named.attempt);
    return attempt && victimOfAttempt(attempt);
  }
  const group = groups.get(named.group);
  return group?.id === named.id ? victimOfGroup(group) : undefined;
}

/** What holds the victim's room on nodes. */
export function holdersOf({ owner, attempts }: Victim): readonly (Attempt | Bundle)[] {
  return isJob(owner) ? attempts : owner.bundles.filter(({ node }) => node);
}

export function grantsOf(holder: Attempt | Bundle): DeviceGrant[] {
  return ('placed' in holder ? holder.placed.devices : holder.devices) ?? [];
}

/** The node once its victims and these others are gone. Their devices must be released in the device state meanwhile. */
export function nodeInfoAfter({ devices }: Cluster, node: Node, gone: Iterable<Attempt | Bundle>): NodeInfo {
  return { ...nodeInfoOf(devices, node), ...roomAfterVictims(node, gone) };
}

function refusalAfter(
  context: Context,
  pending: Pending,
  { work }: Preempt,
  victims: Victim[],
  startsAtMs: number,
): Refusal {
  const { cluster } = context;
  const holders = victims.flatMap(holdersOf);
  const byNode = new Map<Node | undefined, (Attempt | Bundle)[]>();
  for (const holder of holders) byNode.set(holder.node, [...(byNode.get(holder.node) ?? []), holder]);
  const grants = [...holders, ...cluster.victims].flatMap(grantsOf);
  cluster.devices.release(grants);
  try {
    const infoOf = (node: Node): NodeInfo => nodeInfoAfter(cluster, node, byNode.get(node) ?? []);
    return refusalOf(cluster, pending, work.placements, { startsAtMs, infoOf });
  } finally {
    cluster.devices.take(grants);
  }
}

function* markVictim(
  { cluster, nowMs }: Context,
  { owner, attempts }: Victim,
  rule: PreemptionRule,
  causePosition: number,
): Decision {
  if (!isJob(owner))
    yield {
      type: 'group.preempted',
      data: { group: owner.name, project: owner.project, rule, causePosition },
    };
  for (const attempt of attempts) {
    const killAtMs = nowMs + noticeMsOf(cluster, attempt.job);
    yield { type: 'attempt.preempted', data: { rule, ...referenceTo(attempt), causePosition, killAtMs } };
  }
}

/** Without victims of its own, the work takes what those of earlier preemptions will leave over. */
export function* recheckPreemption(context: Context, proposal: Preempt): Decision<Refusal> {
  const { cluster, nowMs } = context;
  const { work } = proposal;
  const pending = pendingFor(cluster, work);
  if (typeof pending === 'string') return pending;
  if (groupNameOf(pending) !== undefined) return 'not-eligible';
  const { owner, request } = pending;
  const task = work.kind === 'tasks' ? work.task : 0;
  const need = amountsOfPlaced(request, work.placements);
  const rules = new PreemptionRules(cluster, { pending, task, need }, nowMs);
  const judged = new Map<Attempt | Bundle | undefined, [Victim, PreemptionRule]>();
  for (const named of proposal.victims) {
    const victim = victimNamed(cluster, named);
    const [identity] = victim ? holdersOf(victim) : [];
    if (!victim || !identity || judged.has(identity)) return 'victim-gone';
    const verdict = rules.judge(victim);
    if (!isRule(verdict)) return verdict;
    rules.take(victim);
    judged.set(identity, [victim, verdict]);
  }
  if (excessOf(owner.account, need, rules.taken, 'after-victims')) return 'over-limit';
  const victims = [...judged.values()].map(([victim]) => victim);
  const nodes = new Set(work.placements.map(({ node }) => node));
  const freeAtMs = [
    ...victims.flatMap(({ attempts }) => attempts.map(({ job }) => nowMs + noticeMsOf(cluster, job))),
    ...[...cluster.victims].flatMap(({ node, preempted }) =>
      preempted && nodes.has(node.name) ? preempted.killAtMs : [],
    ),
  ].reduce((latest, atMs) => Math.max(latest, atMs), nowMs);
  const refusal = refusalAfter(context, pending, proposal, victims, freeAtMs);
  if (refusal) return refusal;

  const preemption = cluster.position + 1;
  const terms = { preemption, guarantee: rules.guarantor?.name, untilMs: freeAtMs + PATIENCE_MS };
  for (const [at, { node, bundle, devices }] of work.placements.entries()) {
    const room = {
      node,
      resources: resourcesOf(request.demands[at] as Demand),
      devices: devices?.length ? devices : undefined,
    };
    const member = { ...beneficiaryOf(owner, task + at), bundle: isJob(owner) ? undefined : bundle };
    yield { type: 'preemption.reserved', data: { ...member, ...room, ...terms } };
  }
  for (const [victim, rule] of judged.values()) yield* markVictim(context, victim, rule, preemption);
  yield* evictVictims(
    context,
    victims.flatMap(({ attempts }) => attempts),
  );
  return undefined;
}
