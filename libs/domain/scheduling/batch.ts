import { type DeviceGrant, LIMITS, type Proposal, type ProposedPlacement } from '#contracts';
import {
  avoidedBy,
  type Bundle,
  bundleInfoOf,
  bundlesOf,
  isJob,
  type Job,
  missingBundles,
  probationFor,
} from '../cluster/index.js';
import {
  avoiding,
  type BundleInfo,
  BundleTransaction,
  placeAll,
  type Placement,
  rollBack,
} from '../fit/index.js';
import type { DeviceSearch } from './devices.js';
import type { Entry, RequestClass } from './queue/entry.js';
import { type SchedulerState, transactionOnNodes } from './state.js';

/** gcs decides a batch in one go, and worker reports wait meanwhile. */
const MAX_PLACEMENTS = 1000;
/** Leaves room for the request's envelope. */
const MAX_BYTES = LIMITS.requestBytes - 4096;
/** A proposal that is larger than a batch goes alone. The bus compresses it, some twentyfold. */
const MAX_LONE_BYTES = 12 * 2 ** 20;
/** How many nodes one plan looks at before it lets events in. */
const MAX_STEPS = 100_000;
/** What it costs to ask again about a node whose device search has no answer. */
const UNSETTLED_STEPS = 50;

/** The proposals of one plan, and what they have taken. */
export class ProposalBatch {
  readonly proposals: Proposal[] = [];
  /** The entry behind each proposal. */
  readonly entries: Entry[] = [];
  readonly nodes = new Set<string>();
  /** Taken in the device state, until the plan is made. */
  readonly grants: DeviceGrant[] = [];
  steps = 0;
  private readonly bundles = new Map<Bundle, BundleInfo>();
  private readonly inGroups = new Map<
    RequestClass,
    { transaction: BundleTransaction; devices: DeviceSearch }
  >();
  private readonly progress = new Map<
    Entry,
    { tasks: Iterator<number, undefined> | undefined; proposed: number }
  >();
  private bytes = 0;
  private placements = 0;
  private overflowed = false;

  constructor(private readonly state: SchedulerState) {}

  get isFull(): boolean {
    return this.overflowed || this.placements >= MAX_PLACEMENTS || this.steps >= MAX_STEPS;
  }

  /** Whether all of the entry is now proposed. */
  covers(entry: Entry): boolean {
    return this.progress.get(entry)?.proposed === entry.pending.count;
  }

  /** Tries once to add the entry's next proposal. Only `no-room` means that its class must wait. */
  place(entry: Entry): 'added' | 'later' | 'no-room' {
    const { requestClass, pending } = entry;
    const { key, request, group } = requestClass;
    const {
      nodes,
      devices: { solver },
    } = this.state;
    const inGroup =
      group !== undefined && isJob(pending.owner) ? this.inGroup(requestClass, pending.owner) : undefined;
    const devices = inGroup?.devices ?? this.state.devices.search(key);
    const transaction = inGroup?.transaction ?? transactionOnNodes(this.state, entry, devices);
    const stepsBefore = transaction.steps;
    solver.begin(key);
    const isAvoided = isJob(pending.owner) && avoidedBy(this.state.cluster, pending.owner);
    const placements = placeAll(isAvoided ? avoiding(transaction, isAvoided) : transaction, request);
    solver.tried(key, typeof placements !== 'string');
    this.steps += transaction.steps - stepsBefore + devices.unsettled * UNSETTLED_STEPS;
    if (typeof placements === 'string') {
      const gaveUp = placements === 'gave-up' ? placements : undefined;
      requestClass.obstacle = devices.unsure ? 'devices-unknown' : gaveUp;
      return 'no-room';
    }
    const outcome = this.propose(entry, placements);
    requestClass.obstacle = outcome === 'too-large' ? outcome : undefined;
    if (outcome !== 'added') {
      rollBack(transaction);
      return outcome === 'later' ? outcome : 'no-room';
    }
    for (const node of transaction.changed.values()) nodes.assume(node);
    if (inGroup) inGroup.transaction.commit();
    else for (const placement of placements) this.grants.push(...(placement.devices ?? []));
    return outcome;
  }

  /** `later`: it goes in another batch. `too-large`: it would fit in none. */
  add(entry: Entry, proposal: Proposal): 'added' | 'later' | 'too-large' {
    const text = JSON.stringify(proposal);
    // Only the names of devices and their models can be other than ASCII.
    const bytes = 1 + (/[^ -~]/.test(text) ? new TextEncoder().encode(text).length : text.length);
    if (bytes > MAX_LONE_BYTES) return 'too-large';
    this.overflowed ||= this.bytes + bytes > MAX_BYTES;
    if (this.overflowed && this.proposals.length > 0) return 'later';
    this.bytes += bytes;
    this.proposals.push(proposal);
    this.entries.push(entry);
    return 'added';
  }

  private propose(entry: Entry, chosen: readonly Placement[]): 'added' | 'later' | 'too-large' {
    const { owner, tasks } = entry.pending;
    const progress = this.progress.get(entry) ?? { tasks: tasks?.[Symbol.iterator](), proposed: 0 };
    this.progress.set(entry, progress);
    const missing = isJob(owner) ? undefined : missingBundles(owner);
    const placements = chosen.map(({ node, bundle, devices }, at): ProposedPlacement => {
      const placement = { node, bundle: missing ? missing[at]?.index : bundle };
      return devices?.length
        ? { ...placement, devices, inventory: this.state.nodes.all.get(node)?.inventory }
        : placement;
    });
    const outcome = this.add(
      entry,
      isJob(owner)
        ? {
            kind: 'tasks',
            job: owner.id,
            task: progress.tasks?.next().value ?? 0,
            placements,
            revision: owner.revision,
          }
        : { kind: 'group', group: owner.name, id: owner.id, placements },
    );
    if (outcome !== 'added') return outcome;
    progress.proposed++;
    this.placements += chosen.length;
    for (const { node } of chosen) this.nodes.add(node);
    // gcs closes the node behind a probe, which the rest of this plan would not know.
    this.overflowed ||= isJob(owner) && chosen.some(({ node }) => this.isProbe(owner, node));
    return outcome;
  }

  private isProbe({ owner }: Job, name: string): boolean {
    const { nodes, quarantined } = this.state.cluster;
    const node = quarantined.size > 0 ? nodes.get(name) : undefined;
    return !!node && !!probationFor(node, owner);
  }

  /** One transaction serves a class for the whole batch, so that full bundles are passed over only once. */
  private inGroup(
    requestClass: RequestClass,
    job: Job,
  ): { transaction: BundleTransaction; devices: DeviceSearch } {
    const known = this.inGroups.get(requestClass);
    if (known) return known;
    const { cluster, nodes } = this.state;
    const bundles = bundlesOf(cluster, job).flatMap((bundle) => {
      const node = bundle.node && nodes.all.get(bundle.node.name);
      if (node && !this.bundles.has(bundle)) this.bundles.set(bundle, bundleInfoOf(bundle, node));
      return this.bundles.get(bundle) ?? [];
    });
    const devices = this.state.devices.search(requestClass.key);
    const begun = { transaction: new BundleTransaction(bundles, nodes.all, devices), devices };
    this.inGroups.set(requestClass, begun);
    return begun;
  }
}
