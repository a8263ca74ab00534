// Whether some placements hold, by the same queue, policy and filters as the scheduler's; and their events.
import type { Demand, DeviceGrant, EventData, Fact, PlacementProposal, ProposedPlacement } from '#contracts';
import { refusalWithin } from '../../devices/index.js';
import {
  type BundleInfo,
  failedFilter,
  keepsStrategy,
  leftAfter,
  nodeAfter,
  type NodeInfo,
  resourcesOf,
  type Terms,
  withTask,
} from '../../fit/index.js';
import type { Cluster } from '../cluster.js';
import { nextId, type Context, type Decision } from '../decision.js';
import { type Bundle, type Group, isJob, type Job, type Node } from '../entities.js';
import { startProbes } from '../failures/quarantine.js';
import { bundleInfoOf, nodeInfoOf } from '../node-info.js';
import { groupOf, missingBundles, type Pending, pendingOf } from './pending.js';
import { gateOf } from './policy.js';

/** The code of the refusal, if there is one. Refusals are routine, so they are not thrown. */
export type Refusal = string | undefined;

interface CheckOptions {
  readonly startsAtMs: number;
  /** For nodes that are not as they stand. */
  readonly infoOf?: (node: Node) => NodeInfo;
}

type Marks = Pick<EventData<'attempt.placed'>, 'backfilled' | 'preemption' | 'queuedAhead'>;

/** Checks the placements of one proposal, each on top of those before it. It never searches for devices. */
class PlacementCheck {
  private readonly nodes = new Map<string, NodeInfo>();
  private readonly bundles = new Map<Bundle, BundleInfo>();
  /** A device can be within reach of several nodes, so those taken from nodes are kept together. */
  private readonly grants: DeviceGrant[] = [];

  constructor(
    private readonly cluster: Cluster,
    private readonly pending: Pending,
    private readonly options: CheckOptions,
  ) {}

  private get terms(): Terms {
    const { runMs, owner } = this.pending;
    return { endsAtMs: this.options.startsAtMs + runMs, project: owner.project };
  }

  add(proposed: ProposedPlacement, demand: Demand): Refusal {
    const { owner, request } = this.pending;
    const { devices = [] } = proposed;
    const node = this.cluster.nodes.get(proposed.node);
    if (node?.life !== 'alive') return node ? 'node-dead' : 'unknown-node';
    if (devices.length < (demand.gpu?.count ?? 0)) return 'devices-missing';
    const info =
      this.nodes.get(node.name) ?? this.options.infoOf?.(node) ?? nodeInfoOf(this.cluster.devices, node);
    if (isJob(owner) && owner.spec.group !== undefined)
      return this.addInBundle(owner, info, proposed, demand);

    const failed = failedFilter(info, demand, request.purpose, this.terms);
    if (failed) return failed.code;
    if (devices.length > 0 && proposed.inventory !== info.inventory) return 'stale-inventory';
    if (this.cluster.devices.refusal(node, devices, this.grants)) return 'devices-taken';
    this.grants.push(...devices);
    this.nodes.set(
      node.name,
      nodeAfter(info, demand, { node: node.name, gpus: [], devices }, request.purpose, owner.project),
    );
    return undefined;
  }

  private addInBundle(job: Job, node: NodeInfo, proposed: ProposedPlacement, demand: Demand): Refusal {
    const { devices = [], bundle: index = -1 } = proposed;
    const bundle = groupOf(this.cluster, job)?.bundles[index];
    if (bundle?.node?.name !== node.name || (job.spec.bundle ?? index) !== index) return 'wrong-bundle';
    const info = this.bundles.get(bundle) ?? bundleInfoOf(bundle, node);
    const failed = failedFilter({ ...node, ...info.left }, demand, 'task', this.terms);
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

/** Limits are for the caller to check. */
export function refusalOf(
  cluster: Cluster,
  pending: Pending,
  placements: readonly ProposedPlacement[],
  options: CheckOptions,
): Refusal {
  const { request } = pending;
  if (gateOf(cluster, pending) !== undefined) return 'not-eligible';
  if (placements.length !== request.demands.length) return 'not-whole';
  if (!keepsStrategy(request, placements)) return 'wrong-strategy';
  const check = new PlacementCheck(cluster, pending, options);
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
  { backfilled, preemption, queuedAhead }: Marks,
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
      backfilled,
      preemption,
      queuedAhead,
    },
  };
}

/** The work that the proposal is for, or the code of its refusal. */
export function pendingFor(cluster: Cluster, proposal: PlacementProposal): Pending | string {
  if (proposal.kind === 'group') {
    const group = cluster.groups.get(proposal.group);
    const [pending] = group?.id === proposal.id ? pendingOf(cluster, group) : [];
    if (!group || !pending) return 'not-waiting';
    const missing = missingBundles(group);
    return proposal.placements.some(({ bundle }, at) => bundle !== missing[at]?.index)
      ? 'not-whole'
      : pending;
  }
  const { task, revision } = proposal;
  const job = cluster.jobs.get(proposal.job);
  const pending = job && pendingOf(cluster, job).find(({ tasks }) => (tasks ? tasks.has(task) : task === 0));
  if (!pending) return 'not-waiting';
  // Its devices were chosen for another demand.
  return revision === job.revision ? pending : 'stale-demand';
}

/** Nothing is left to check. `task` is the first of a job's. */
export function* place(
  context: Context,
  owner: Job | Group,
  task: number,
  placements: readonly ProposedPlacement[],
  marks: Marks,
): Decision {
  if (isJob(owner)) {
    for (const [rank, placement] of placements.entries())
      yield attemptPlaced(context, owner, task + rank, placement, marks);
    if (context.cluster.quarantined.size > 0) yield* startProbes(context, owner, placements);
    return;
  }
  const { name: group, project } = owner;
  for (const { bundle = 0, node, devices } of placements)
    yield {
      type: 'bundle.placed',
      data: { group, project, bundle, node, devices: devices?.length ? devices : undefined },
    };
  yield { type: 'group.placed', data: { group, project, preemption: marks.preemption } };
}
