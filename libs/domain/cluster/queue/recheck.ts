// gcs's recheck of what a scheduler proposes, by the same queue, policy and filters, but on the present state.
import type { Demand, DeviceGrant, Fact, Proposal, ProposedPlacement } from '#contracts';
import { refusalWithin } from '../../devices/index.js';
import {
  type BundleInfo,
  failedFilter,
  keepsStrategy,
  leftAfter,
  nodeAfter,
  type NodeInfo,
  resourcesOf,
  withTask,
} from '../../fit/index.js';
import type { Cluster } from '../cluster.js';
import { nextId, type Context, type Decision } from '../decision.js';
import { type Bundle, isJob, type Job } from '../entities.js';
import { startProbes } from '../failures/quarantine.js';
import { stopAttempts } from '../jobs/end.js';
import { bundleInfoOf, nodeInfoOf } from '../node-info.js';
import { groupOf, missingBundles, type Pending, pendingOf } from './pending.js';
import { gateOf, protectionOf } from './policy.js';

/** The code of the refusal, if there is one. Refusals are routine, so they are not thrown. */
type Refusal = string | undefined;

/** Checks the placements of one proposal, each on top of those before it. It never searches for devices. */
class PlacementCheck {
  private readonly nodes = new Map<string, NodeInfo>();
  private readonly bundles = new Map<Bundle, BundleInfo>();
  /** A device can be within reach of several nodes, so those taken from nodes are kept together. */
  private readonly grants: DeviceGrant[] = [];

  constructor(
    private readonly cluster: Cluster,
    private readonly pending: Pending,
  ) {}

  add(proposed: ProposedPlacement, demand: Demand): Refusal {
    const { owner, request } = this.pending;
    const { devices = [] } = proposed;
    const node = this.cluster.nodes.get(proposed.node);
    if (node?.life !== 'alive') return node ? 'node-dead' : 'unknown-node';
    if (devices.length < (demand.gpu?.count ?? 0)) return 'devices-missing';
    const info = this.nodes.get(node.name) ?? nodeInfoOf(this.cluster.devices, node);
    if (isJob(owner) && owner.spec.group !== undefined)
      return this.addInBundle(owner, info, proposed, demand);

    const failed = failedFilter(info, demand, request.purpose);
    if (failed) return failed.code;
    if (devices.length > 0 && proposed.inventory !== info.inventory) return 'stale-inventory';
    if (this.cluster.devices.refusal(node, devices, this.grants)) return 'devices-taken';
    this.grants.push(...devices);
    this.nodes.set(
      node.name,
      nodeAfter(info, demand, { node: node.name, gpus: [], devices }, request.purpose),
    );
    return undefined;
  }

  private addInBundle(job: Job, node: NodeInfo, proposed: ProposedPlacement, demand: Demand): Refusal {
    const { devices = [], bundle: index = -1 } = proposed;
    const bundle = groupOf(this.cluster, job)?.bundles[index];
    if (bundle?.node?.name !== node.name || (job.spec.bundle ?? index) !== index) return 'wrong-bundle';
    const info = this.bundles.get(bundle) ?? bundleInfoOf(bundle, node);
    const failed = failedFilter({ ...node, ...info.left }, demand, 'task');
    if (failed) return failed.code;
    if (refusalWithin(bundle.devices ?? [], info.left.within?.inUse ?? [], devices)) return 'devices-taken';
    this.bundles.set(bundle, {
      ...info,
      left: leftAfter(info, node, demand, { node: node.name, gpus: [], devices }),
    });
    this.nodes.set(node.name, withTask(node));
    return undefined;
  }
}

function refusalOf(cluster: Cluster, pending: Pending, placements: readonly ProposedPlacement[]): Refusal {
  const { request } = pending;
  if (gateOf(cluster, pending) !== undefined) return 'not-eligible';
  if (placements.length !== request.demands.length) return 'not-whole';
  if (!keepsStrategy(request, placements)) return 'wrong-strategy';
  const check = new PlacementCheck(cluster, pending);
  for (const [at, placement] of placements.entries()) {
    const refusal = check.add(placement, request.demands[at] as Demand);
    if (refusal) return refusal;
  }
  return undefined;
}

function attemptPlaced(
  context: Context,
  job: Job,
  task: number,
  { node, bundle, devices }: ProposedPlacement,
): Fact {
  const { group, gang, atMostOnce, leaseMs, allowOverlap } = job.spec;
  const { rules } = context.cluster;
  return {
    type: 'attempt.placed',
    data: {
      attempt: nextId(context, 'a'),
      job: job.id,
      project: job.project,
      task,
      number: job.tasks.historyOf(task).attempts + 1,
      node,
      resources: resourcesOf(job.tasks.demandOf(task)),
      devices: devices?.length ? devices : undefined,
      group,
      bundle: group === undefined ? undefined : bundle,
      admitByMs: gang || atMostOnce ? context.nowMs + rules.admitWithinMs : undefined,
      leaseMs: allowOverlap ? undefined : (leaseMs ?? rules.leaseMs),
    },
  };
}

type ProposalOf<Kind> = Extract<Proposal, { kind: Kind }>;

function* placeTasks(
  context: Context,
  { job: id, task, placements, revision }: ProposalOf<'tasks'>,
): Decision<Refusal> {
  const job = context.cluster.jobs.get(id);
  const pending =
    job && pendingOf(context.cluster, job).find(({ tasks }) => (tasks ? tasks.has(task) : task === 0));
  if (!pending) return 'not-waiting';
  // Its devices were chosen for another demand.
  if (revision !== job.revision) return 'stale-demand';
  const refusal = refusalOf(context.cluster, pending, placements);
  if (refusal) return refusal;
  for (const [rank, placement] of placements.entries())
    yield attemptPlaced(context, job, task + rank, placement);
  if (context.cluster.quarantined.size > 0) yield* startProbes(context, job, placements);
  return undefined;
}

function* placeGroup(
  { cluster }: Context,
  { group: name, id, placements }: ProposalOf<'group'>,
): Decision<Refusal> {
  const group = cluster.groups.get(name);
  const [pending] = group?.id === id ? pendingOf(cluster, group) : [];
  if (!group || !pending) return 'not-waiting';
  const missing = missingBundles(group);
  if (placements.some(({ bundle }, at) => bundle !== missing[at]?.index)) return 'not-whole';
  const refusal = refusalOf(cluster, pending, placements);
  if (refusal) return refusal;
  const { project } = group;
  for (const { bundle = 0, node, devices } of placements) {
    const data = { group: name, project, bundle, node, devices: devices?.length ? devices : undefined };
    yield { type: 'bundle.placed', data };
  }
  yield { type: 'group.placed', data: { group: name, project } };
  return undefined;
}

function* yieldGroup(context: Context, { group: name, id, to }: ProposalOf<'yield'>): Decision<Refusal> {
  const { cluster, nowMs } = context;
  const [group, beneficiary] = [cluster.groups.get(name), cluster.groups.get(to)];
  if (group?.id !== id || !beneficiary) return 'not-waiting';
  const protection = protectionOf(group, beneficiary, nowMs);
  if (protection) return protection;
  const attempts = group.bundles.flatMap((bundle) => [...bundle.attempts]);
  yield { type: 'group.yielded', data: { group: name, project: group.project, to } };
  yield* stopAttempts(context, attempts, { reason: 'GROUP_MOVED', causePosition: cluster.position });
  return undefined;
}

/** Commits the proposal whole or refuses it, however old the state that it was made from. */
export function recheckProposal(context: Context, proposal: Proposal): Decision<Refusal> {
  if (proposal.kind === 'tasks') return placeTasks(context, proposal);
  return proposal.kind === 'group' ? placeGroup(context, proposal) : yieldGroup(context, proposal);
}
