import {
  type DeviceGrant,
  LIMITS,
  type PlacementProposal,
  type Proposal,
  type ProposedPlacement,
} from '#contracts';
import {
  amountsOfPlaced,
  avoidedBy,
  type Bundle,
  bundleInfoOf,
  bundlesOf,
  isJob,
  isUntried,
  type Job,
  type Line,
  missingBundles,
  nameOfVictim,
  needOfPending,
  probationFor,
  type Victim,
} from '../cluster/index.js';
import {
  avoiding,
  type BundleInfo,
  BundleTransaction,
  NodeTransaction,
  placeAll,
  type Placement,
  rollBack,
} from '../fit/index.js';
import type { DeviceSearch } from './devices.js';
import type { Entry, RequestClass, Subqueue } from './queue/entry.js';
import type { Obstacle } from './queue/queue.js';
import type { Binding } from './reservations/reservations.js';
import { barredModelsFor, fitOptionsOf, type SchedulerState, sourceFor } from './state.js';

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

type Outcome = 'added' | 'later' | Obstacle;

interface Try {
  readonly transaction: NodeTransaction | BundleTransaction;
  readonly devices: DeviceSearch;
}

interface Progress {
  readonly tasks: Iterator<number, undefined>;
  proposed: number;
}

interface Terms {
  readonly task?: number;
  readonly backfilled?: true | undefined;
  readonly victims?: readonly Victim[];
}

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
  private readonly inGroups = new Map<Subqueue, Try & { reserved: ReadonlySet<Bundle> | undefined }>();
  private readonly failed = new Map<RequestClass, Set<string>>();
  private readonly progress = new Map<Entry, Progress>();
  private bytes = 0;
  private placements = 0;
  private overflowed = false;

  constructor(
    private readonly state: SchedulerState,
    readonly line: Line,
  ) {}

  get isFull(): boolean {
    return this.overflowed || this.placements >= MAX_PLACEMENTS || this.steps >= MAX_STEPS;
  }

  /** Whether all of the entry is now proposed. */
  covers(entry: Entry): boolean {
    return this.proposedOf(entry) === entry.pending.count;
  }

  proposedOf(entry: Entry): number {
    return this.progress.get(entry)?.proposed ?? 0;
  }

  /** Gives each of the entry's tasks once. A gang or group has only 0. */
  nextTaskOf(entry: Entry): number | undefined {
    return this.progressOf(entry).tasks.next().value;
  }

  /** The work is to have these placements once the victims are gone. */
  preempt(entry: Entry, task: number, chosen: readonly Placement[], victims: readonly Victim[]): boolean {
    this.placements += victims.length;
    return this.propose(entry, chosen, { task, victims }) === 'added';
  }

  /** How many of the entry's tasks the plan places on the node. */
  tasksOn(entry: Entry, node: string): number {
    const isThere = (proposal: Proposal, at: number): boolean =>
      this.entries[at] === entry && proposal.kind === 'tasks' && proposal.placements[0]?.node === node;
    return this.nodes.has(node) ? this.proposals.filter(isThere).length : 0;
  }

  /** Up to so many of its next tasks. One that has run before ends the queue, and is placed once that has run out. */
  queueAhead(entry: Entry, job: Job, node: string, most: number): void {
    const progress = this.progressOf(entry);
    const tasks: number[] = [];
    while (tasks.length < Math.min(most, entry.pending.count - progress.proposed)) {
      const task = this.nextTaskOf(entry);
      if (task === undefined || !isUntried(job, task)) break;
      tasks.push(task);
    }
    if (tasks.length === 0) return;
    if (this.add(entry, { kind: 'queue', job: job.id, node, tasks, revision: job.revision }) !== 'added')
      return;
    progress.proposed += tasks.length;
    this.placements += tasks.length;
  }

  /** Tries once to add the entry's next proposal. An obstacle means that its subqueue must wait. */
  place(entry: Entry): Outcome {
    const { reservations } = this.state;
    const { pending, requestClass } = entry;
    const { owner } = pending;
    if (requestClass.group !== undefined && isJob(owner))
      return this.tryOn(entry, this.inGroup(entry, owner));
    if (reservations.excessOf(entry, needOfPending(pending), this.line)) return 'limit';
    const binding = reservations.against(entry, this.line);
    const outcome = this.placeOnNodes(entry, binding);
    if (outcome === 'added' || outcome === 'later') return outcome;
    const asFiller = reservations.asFiller(entry, binding, this.line);
    return asFiller ? this.placeOnNodes(entry, asFiller, true) : outcome;
  }

  /** What fails for one owner fails for all who see the same room, so it is tried once. */
  private placeOnNodes(entry: Entry, binding: Binding, backfilled?: true): Outcome {
    const { requestClass, pending } = entry;
    const barred = barredModelsFor(entry, this.line);
    const runMs = this.state.cluster.expiring.size > 0 ? pending.runMs : 0;
    const project = this.state.nodes.hasExclusive && pending.owner.project;
    const view = (): string =>
      JSON.stringify([binding.reservations.map(({ rank }) => rank), barred, runMs, project]);
    const obstacle = barred.length > 0 ? 'room-or-limit' : 'room';
    if (this.failed.get(requestClass)?.has(view())) return obstacle;
    const devices = this.state.devices.search(requestClass.key);
    const transaction = new NodeTransaction(sourceFor(this.state, entry, binding), requestClass.distinct, {
      ...fitOptionsOf(entry, binding, this.line),
      devices,
    });
    const outcome = this.tryOn(entry, { transaction, devices }, backfilled);
    if (outcome !== 'room') return outcome;
    this.failed.set(requestClass, (this.failed.get(requestClass) ?? new Set<string>()).add(view()));
    return obstacle;
  }

  private tryOn(entry: Entry, { transaction, devices }: Try, backfilled?: true): Outcome {
    const { requestClass, pending } = entry;
    const { key, request } = requestClass;
    const { cluster, nodes, reservations } = this.state;
    const { solver } = this.state.devices;
    const stepsBefore = transaction.steps;
    solver.begin(key);
    const isAvoided = isJob(pending.owner) && avoidedBy(cluster, pending.owner);
    const placements = placeAll(isAvoided ? avoiding(transaction, isAvoided) : transaction, request);
    solver.tried(key, typeof placements !== 'string');
    this.steps += transaction.steps - stepsBefore + devices.unsettled * UNSETTLED_STEPS;
    if (typeof placements === 'string') {
      const gaveUp = placements === 'gave-up' ? placements : undefined;
      requestClass.obstacle = devices.unsure ? 'devices-unknown' : gaveUp;
      return 'room';
    }
    const amounts =
      transaction instanceof BundleTransaction ? undefined : amountsOfPlaced(request, placements);
    // Only now is it known which GPUs it gets.
    const isOverLimit = amounts?.has('gpu') && reservations.excessOf(entry, amounts, this.line);
    const outcome = isOverLimit ? 'room-or-limit' : this.propose(entry, placements, { backfilled });
    requestClass.obstacle = outcome === 'too-large' ? outcome : undefined;
    if (outcome !== 'added') {
      rollBack(transaction);
      return outcome === 'too-large' ? 'room' : outcome;
    }
    for (const node of transaction.changed.values()) nodes.assume(node);
    if (transaction instanceof BundleTransaction) transaction.commit();
    else for (const placement of placements) this.grants.push(...(placement.devices ?? []));
    if (amounts) this.line.assume(pending.owner.account, amounts);
    reservations.placed(entry, placements, this.line, !!backfilled);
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

  private progressOf(entry: Entry): Progress {
    const progress = this.progress.get(entry) ?? {
      tasks: (entry.pending.tasks ?? [0])[Symbol.iterator](),
      proposed: 0,
    };
    this.progress.set(entry, progress);
    return progress;
  }

  private propose(
    entry: Entry,
    chosen: readonly Placement[],
    { task = this.nextTaskOf(entry) ?? 0, backfilled, victims }: Terms,
  ): 'added' | 'later' | 'too-large' {
    const { owner } = entry.pending;
    const missing = isJob(owner) ? undefined : missingBundles(owner);
    const placements = chosen.map(({ node, bundle, devices }, at): ProposedPlacement => {
      const placement = { node, bundle: missing ? missing[at]?.index : bundle };
      return devices?.length
        ? { ...placement, devices, inventory: this.state.nodes.all.get(node)?.inventory }
        : placement;
    });
    const work: PlacementProposal = isJob(owner)
      ? { kind: 'tasks', job: owner.id, task, placements, revision: owner.revision, backfilled }
      : { kind: 'group', group: owner.name, id: owner.id, placements };
    const outcome = this.add(
      entry,
      victims ? { kind: 'preempt', work, victims: victims.map(nameOfVictim) } : work,
    );
    if (outcome !== 'added') return outcome;
    this.progressOf(entry).proposed++;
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

  /** One transaction serves a subqueue for the whole batch, so that full bundles are passed over only once. */
  private inGroup(entry: Entry, job: Job): Try {
    const { cluster, nodes, reservations } = this.state;
    const reserved = reservations.bundlesKeptFrom(entry, this.line);
    const known = this.inGroups.get(entry.subqueue);
    if (known && known.reserved === reserved) return known;
    const bundles = bundlesOf(cluster, job).flatMap((bundle) => {
      const node = bundle.node && nodes.all.get(bundle.node.name);
      if (node && !this.bundles.has(bundle)) this.bundles.set(bundle, bundleInfoOf(bundle, node));
      return reserved?.has(bundle) ? [] : (this.bundles.get(bundle) ?? []);
    });
    const devices = this.state.devices.search(entry.requestClass.key);
    const endsAtMs = this.line.nowMs + entry.pending.runMs;
    const begun = {
      transaction: new BundleTransaction(bundles, nodes.all, { devices, endsAtMs, project: job.project }),
      devices,
      reserved,
    };
    this.inGroups.set(entry.subqueue, begun);
    return begun;
  }
}
