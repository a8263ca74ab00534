import {
  type Account,
  type Cluster,
  comparePending,
  gateOf,
  type Group,
  isJob,
  type Job,
  type Line,
  pathOf,
  type Pending,
  pendingOf,
  STARVED_MS,
} from '../../cluster/index.js';
import type { SizeCounts } from './blocked.js';
import {
  classKeyOf,
  type CloseReason,
  type Entry,
  newRequestClass,
  newSubqueue,
  type RequestClass,
  type Subqueue,
  subqueueKeyOf,
} from './entry.js';
import type { FreedNodes } from './freed-nodes.js';
import { OwnerQueue } from './owner-queue.js';
import { Walk } from './walk.js';

/** What keeps a subqueue from starting. A limit on some GPU models leaves it `room-or-limit`. */
export type Obstacle = 'room' | 'limit' | 'room-or-limit';

/** Sets of items under names, of which none is kept empty. */
class SetsByName<Item> extends Map<string, Set<Item>> {
  add(name: string, item: Item): void {
    this.set(name, (this.get(name) ?? new Set<Item>()).add(item));
  }

  remove(name: string, item: Item): void {
    const items = this.get(name);
    if (items?.delete(item) && items.size === 0) this.delete(name);
  }
}

/**
 * The ledger's pending work, arranged so that a plan looks only at what may have come to fit. A subqueue is ready to
 * be tried, or blocked until something wakes it. Each owner's work is kept in its order, which is fixed. The order
 * between owners moves with every placement and with time, and is a `Walk`'s to keep.
 */
export class SchedulingQueue {
  readonly classes = new Map<string, RequestClass>();
  readonly owners = new Map<Account, OwnerQueue>();
  /** The subqueues that could not start when they were last tried. */
  readonly stuck = new Set<Subqueue>();
  readonly repairs = new Set<Entry>();
  private readonly sizes: SizeCounts = new Map();
  private readonly walk = new Walk(this.owners, this.sizes);
  /** At least the owners with work that a limit stops. */
  private readonly underLimits = new Set<OwnerQueue>();
  private readonly blockedInGroups = new SetsByName<Subqueue>();
  private readonly gated = new SetsByName<Entry>();
  private readonly entries = new Map<Job | Group, readonly Entry[]>();
  /** With the time of the change. Jobs and groups change by runs of events, so each is read once, in `refresh`. */
  private readonly changed = new Map<Job | Group, number>();

  constructor(
    private readonly cluster: Cluster,
    private readonly onClosed: (key: string, reason: CloseReason) => void,
    nowMs: number,
  ) {
    // The ledger's state does not say when work was requeued, so such work waits as if from now.
    for (const group of cluster.groups.values())
      this.touch(group, group.state === 'PENDING' ? group.createdAtMs : nowMs);
    for (const job of cluster.jobs.values()) {
      const isUntried = job.tasks.waitingCount === job.spec.tasks && job.tasks.histories.size === 0;
      this.touch(job, isUntried ? job.submittedAtMs : nowMs);
    }
  }

  get isEmpty(): boolean {
    return this.classes.size === 0 && this.changed.size === 0;
  }

  entriesOf(owner: Job | Group): readonly Entry[] {
    return this.entries.get(owner) ?? [];
  }

  touch(owner: Job | Group, atMs: number): void {
    this.changed.set(owner, atMs);
  }

  /** Makes the entries equal to what the ledger shows pending. */
  refresh(): void {
    for (const [owner, atMs] of this.changed) {
      const isLive = isJob(owner)
        ? owner.cancelPosition === undefined
        : this.cluster.groups.get(owner.name) === owner;
      if (this.owners.has(owner.account)) this.walk.touch(owner.account);
      const before = this.entriesOf(owner);
      const now = isLive
        ? pendingOf(this.cluster, owner).map((pending) => this.entryFor(pending, before, atMs))
        : [];
      const wasPlaced = isLive && (isJob(owner) || owner.state === 'CREATED');
      for (const entry of before)
        if (!now.includes(entry)) this.remove(entry, wasPlaced ? 'placed' : 'cancelled');
      if (now.length > 0) this.entries.set(owner, now);
      else this.entries.delete(owner);
    }
    this.changed.clear();
  }

  /** Gives the eligible work that may fit, in order, given where room was freed. Each must be placed or blocked before the next. */
  *inOrder(line: Line, freed: FreedNodes): Generator<Entry, undefined> {
    for (const entry of this.walk.entries(line, freed)) {
      const { subqueue } = entry;
      const { unschedulable, limited } = this.ownerOf(subqueue);
      if (unschedulable.has(subqueue) || limited.has(subqueue))
        this.wake(subqueue, unschedulable.has(subqueue));
      entry.gate = gateOf(this.cluster, entry.pending);
      if (entry.gate === undefined) yield entry;
      else {
        this.gated.add(entry.gate, entry);
        this.setAside(entry);
      }
    }
  }

  /** How many owners in the project have work that has waited since before this time. */
  ownersWaiting(project: string, beforeMs: number): number {
    const own = [...(this.cluster.shares.accountOf(project)?.children ?? [])].find(
      ({ kind }) => kind === 'own',
    );
    return [...(own?.children ?? [])].filter(
      (owner) => (this.owners.get(owner)?.sinceMs ?? Infinity) <= beforeMs,
    ).length;
  }

  offerRoom(freed: FreedNodes): void {
    this.walk.offerRoom(({ key, least, purpose }) => freed.suit(key, least, purpose));
  }

  /** These accounts have more left under their limits. */
  offerLimits(relieved: ReadonlySet<Account>): void {
    for (const owner of this.underLimits) {
      if (owner.limited.isEmpty && owner.partlyLimited.size === 0) this.underLimits.delete(owner);
      if (!pathOf(owner.account).some((account) => relieved.has(account))) continue;
      if (owner.limited.offer((size) => owner.allows(size))) this.walk.touch(owner.account);
      for (const subqueue of owner.partlyLimited) this.wake(subqueue);
    }
  }

  liftGate(gate: string): void {
    for (const entry of this.gated.get(gate) ?? []) {
      entry.gate = undefined;
      this.restore(entry);
    }
    this.gated.delete(gate);
  }

  /** Takes an entry out of its subqueue's order, until `restore`. */
  setAside(entry: Entry): void {
    const { subqueue } = entry;
    if (entry.heapIndex < 0) return;
    const owner = this.ownerOf(subqueue);
    if (subqueue.entries.first === entry && owner.isBlocked(subqueue)) this.wake(subqueue);
    subqueue.entries.delete(entry);
    subqueue.head = subqueue.entries.first?.pending;
    if (subqueue.heapIndex < 0 || owner.isBlocked(subqueue)) return;
    if (subqueue.entries.first) owner.ready.put(subqueue);
    else owner.ready.delete(subqueue);
  }

  restore(entry: Entry): void {
    if (entry.gone) return;
    entry.subqueue.entries.put(entry);
    if (entry.subqueue.entries.first !== entry) return;
    entry.subqueue.head = entry.pending;
    // A new first may go before a reservation that stopped the others.
    this.wake(entry.subqueue);
  }

  block(subqueue: Subqueue, obstacle: Obstacle): void {
    const owner = this.ownerOf(subqueue);
    const { group } = subqueue.requestClass;
    owner.ready.delete(subqueue);
    this.stuck.add(subqueue);
    if (group !== undefined) this.blockedInGroups.add(group, subqueue);
    else (obstacle === 'limit' ? owner.limited : owner.unschedulable).add(subqueue);
    if (obstacle === 'room-or-limit') owner.partlyLimited.add(subqueue);
    if (obstacle !== 'room') this.underLimits.add(owner);
  }

  isUnschedulable(subqueue: Subqueue): boolean {
    return !!this.owners.get(subqueue.account)?.unschedulable.has(subqueue);
  }

  served({ subqueue, sinceMs }: Entry, atMs: number): void {
    if (atMs - sinceMs >= STARVED_MS) this.ownerOf(subqueue).lastLateStartMs = atMs;
    subqueue.servedAtMs = atMs;
  }

  wake(subqueue: Subqueue, needsFreedRoom = false): void {
    this.unblock(subqueue);
    subqueue.needsFreedRoom = needsFreedRoom;
    if (subqueue.entries.first) this.ownerOf(subqueue).ready.put(subqueue);
  }

  wakeClass({ subqueues }: RequestClass): void {
    for (const subqueue of subqueues.values()) this.wake(subqueue);
  }

  wakeGroup(group: string): void {
    for (const subqueue of this.blockedInGroups.get(group) ?? []) this.wake(subqueue);
  }

  wakeDeviceWork(): void {
    for (const requestClass of this.classes.values())
      if (requestClass.distinct.some(({ gpu, claims }) => gpu ?? claims)) this.wakeClass(requestClass);
  }

  /** For whoever is about to change its queue. */
  private ownerOf({ account }: Pick<Subqueue, 'account'>): OwnerQueue {
    const owner = this.owners.get(account) ?? new OwnerQueue(account, this.sizes);
    this.walk.touch(account);
    this.owners.set(account, owner);
    return owner;
  }

  /** Work keeps its entry, and so its time in the queue, while it asks for the same from the same place in the order. */
  private entryFor(pending: Pending, before: readonly Entry[], sinceMs: number): Entry {
    const [key, subqueueKey] = [classKeyOf(pending), subqueueKeyOf(pending)];
    // Work that has come under a gate starts anew, and so gives up any room that was reserved for it.
    const kept = before.find(
      (it) =>
        it.requestClass.key === key &&
        it.subqueue.key === subqueueKey &&
        comparePending(it.pending, pending) === 0 &&
        (it.gate !== undefined || gateOf(this.cluster, pending) === undefined),
    );
    if (kept) return Object.assign(kept, { pending });
    const requestClass = this.classes.get(key) ?? newRequestClass(key, pending);
    this.classes.set(key, requestClass);
    const subqueue =
      requestClass.subqueues.get(subqueueKey) ?? newSubqueue(subqueueKey, requestClass, pending);
    requestClass.subqueues.set(subqueueKey, subqueue);
    subqueue.size++;
    const entry = {
      pending,
      requestClass,
      subqueue,
      sinceMs,
      gate: undefined,
      refusals: 0,
      gone: false,
      heapIndex: -1,
    };
    this.ownerOf(subqueue).entries.add(entry);
    if (pending.isRepair) this.repairs.add(entry);
    this.restore(entry);
    return entry;
  }

  private remove(entry: Entry, reason: CloseReason): void {
    const { requestClass, subqueue } = entry;
    const { entries } = this.ownerOf(subqueue);
    entry.gone = true;
    this.setAside(entry);
    entries.delete(entry);
    this.repairs.delete(entry);
    if (entry.gate !== undefined) this.gated.remove(entry.gate, entry);
    if (--subqueue.size > 0) return;
    this.unblock(subqueue);
    this.stuck.delete(subqueue);
    if (entries.size === 0) this.owners.delete(subqueue.account);
    requestClass.subqueues.delete(subqueue.key);
    if (requestClass.subqueues.size > 0) return;
    this.classes.delete(requestClass.key);
    this.onClosed(requestClass.key, reason);
  }

  private unblock(subqueue: Subqueue): void {
    const { group } = subqueue.requestClass;
    if (group === undefined) this.owners.get(subqueue.account)?.unblock(subqueue);
    else this.blockedInGroups.remove(group, subqueue);
  }
}
