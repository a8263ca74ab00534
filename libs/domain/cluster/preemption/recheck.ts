// gcs's recheck of a proposed preemption: each victim by its rule, and then the work on the room that they leave.
import type { Demand, PreemptionRule, Proposal } from '#contracts';
import { type NodeInfo, resourcesOf } from '../../fit/index.js';
import type { Cluster } from '../cluster.js';
import type { Context, Decision } from '../decision.js';
import { isJob, type Node, referenceTo } from '../entities.js';
import { nodeInfoOf } from '../node-info.js';
import { amountsOfPlaced } from '../projects/amounts.js';
import { excessOf } from '../projects/quotas.js';
import { type Account, pathOf } from '../projects/shares.js';
import { groupNameOf, type Pending } from '../queue/pending.js';
import { pendingFor, type Refusal, refusalOf } from '../queue/placement.js';
import { beneficiaryOf, evictVictims } from './enforce.js';
import { addHolder, grantsOf, type Holder, loadAfterVictims, roomBeside, victimsOn } from './load.js';
import {
  holdersOf,
  isRule,
  noticeMsOf,
  PreemptionRules,
  type Victim,
  victimOfAttempt,
  victimOfGroup,
} from './rules.js';

/** How long after the last victim's kill the room is kept, for a worker that is slow to report. */
export const SLOW_REPORT_MS = 60_000;

type Preempt = Extract<Proposal, { kind: 'preempt' }>;

export function nameOfVictim({ owner, attempts: [first] }: Victim): Preempt['victims'][number] {
  return isJob(owner) ? { attempt: first?.id ?? '' } : { group: owner.name, id: owner.id };
}

function victimNamed({ attempts, groups }: Cluster, named: Preempt['victims'][number]): Victim | undefined {
  if ('attempt' in named) {
    const attempt = attempts.get(named.attempt);
    return attempt && victimOfAttempt(attempt);
  }
  const group = groups.get(named.group);
  return group?.id === named.id ? victimOfGroup(group) : undefined;
}

function refusalAfter(
  context: Context,
  pending: Pending,
  { work }: Preempt,
  { victims, nodes }: { victims: Victim[]; nodes: Node[] },
  startsAtMs: number,
): Refusal {
  const { cluster } = context;
  const holders = victims.flatMap(holdersOf);
  const loads = new Map(nodes.map((node) => [node, loadAfterVictims(node)]));
  for (const holder of holders) {
    const load = holder.node && loads.get(holder.node);
    if (load) addHolder(load, holder, -1);
  }
  const isShared = cluster.devices.hasShared && work.placements.some(({ devices }) => devices);
  const grants = [...holders, ...(isShared ? cluster.victims : nodes.flatMap(victimsOn))].flatMap(grantsOf);
  cluster.devices.release(grants);
  try {
    const infoOf = (node: Node): NodeInfo => ({
      ...nodeInfoOf(cluster.devices, { ...node, kept: new Set() }),
      ...roomBeside(node, loads.get(node) ?? loadAfterVictims(node)),
    });
    return refusalOf(cluster, pending, work.placements, { startsAtMs, infoOf });
  } finally {
    cluster.devices.take(grants);
  }
}

/** Work under a limit may count on earlier victims that are on none of its nodes. */
function lastKillUnder({ victims }: Cluster, account: Account): number {
  let latestMs = 0;
  for (const { job, preempted } of victims)
    if (preempted && preempted.killAtMs > latestMs && pathOf(job.account).includes(account))
      latestMs = preempted.killAtMs;
  return latestMs;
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
  const judged = new Map<Holder, [Victim, PreemptionRule]>();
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
  const nodes = [...new Set(work.placements.flatMap(({ node }) => cluster.nodes.get(node) ?? []))];
  const freeAtMs = [
    ...victims.flatMap(({ attempts }) => attempts.map(({ job }) => nowMs + noticeMsOf(cluster, job))),
    ...nodes.flatMap(victimsOn).map(({ preempted }) => preempted?.killAtMs ?? nowMs),
  ].reduce((latest, atMs) => Math.max(latest, atMs), nowMs);
  const refusal = refusalAfter(context, pending, proposal, { victims, nodes }, freeAtMs);
  if (refusal) return refusal;

  const preemption = cluster.position + 1;
  const limit = excessOf(owner.account, need, rules.taken, 'now');
  const untilMs = Math.max(freeAtMs, limit ? lastKillUnder(cluster, limit.account) : 0) + SLOW_REPORT_MS;
  const terms = { preemption, guarantee: rules.guarantor?.name, untilMs };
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
