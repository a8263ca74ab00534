import {
  type Cluster,
  comparePending,
  gateOf,
  type Group,
  isJob,
  type Job,
  type Pending,
  pendingOf,
} from '../../cluster/index.js';
import {
  classKeyOf,
  type CloseReason,
  compareClasses,
  type Entry,
  newRequestClass,
  type RequestClass,
} from './entry.js';
import { Heap } from './heap.js';
import { type FreedNodes, Unschedulable } from './unschedulable.js';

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
 * The ledger's pending work, in the policy's order, arranged so that a plan looks only at what may have come
 * to fit. A class of entries is ready to be tried, or blocked until something wakes it.
 */
export class SchedulingQueue {
  readonly classes = new Map<string, RequestClass>();
  /** The blocked classes of work that runs in no group. */
  readonly unschedulable = new Unschedulable();
  readonly repairs = new Set<Entry>();
  private readonly blockedInGroups = new SetsByName<RequestClass>();
  private readonly gated = new SetsByName<Entry>();
  private readonly ready = new Heap<RequestClass>(compareClasses);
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

  /** The first in order of all the eligible work that may fit, given where room was freed. */
  next(freed: FreedNodes): Entry | undefined {
    for (;;) {
      const woken = this.unschedulable.first(freed, this.ready.first);
      if (woken) this.wake(woken, true);
      const entry = this.ready.first?.entries.first;
      if (!entry) return undefined;
      entry.gate = gateOf(this.cluster, entry.pending);
      if (entry.gate === undefined) return entry;
      this.gated.add(entry.gate, entry);
      this.setAside(entry);
    }
  }

  liftGate(gate: string): void {
    for (const entry of this.gated.get(gate) ?? []) {
      entry.gate = undefined;
      this.restore(entry);
    }
    this.gated.delete(gate);
  }

  /** Takes an entry out of its class's order, until `restore`. */
  setAside(entry: Entry): void {
    const { requestClass } = entry;
    if (requestClass.entries.first === entry && this.unschedulable.has(requestClass)) this.wake(requestClass);
    requestClass.entries.delete(entry);
    if (requestClass.heapIndex < 0 || this.unschedulable.has(requestClass)) return;
    if (requestClass.entries.first) this.ready.put(requestClass);
    else this.ready.delete(requestClass);
  }

  restore(entry: Entry): void {
    if (entry.gone) return;
    entry.requestClass.entries.put(entry);
    // A new first may outrank a hold that stopped the others.
    if (entry.requestClass.entries.first === entry) this.wake(entry.requestClass);
  }

  block(requestClass: RequestClass): void {
    this.ready.delete(requestClass);
    if (requestClass.group === undefined) this.unschedulable.add(requestClass);
    else this.blockedInGroups.add(requestClass.group, requestClass);
  }

  wake(requestClass: RequestClass, needsFreedRoom = false): void {
    this.unblock(requestClass);
    requestClass.needsFreedRoom = needsFreedRoom;
    if (requestClass.entries.first) this.ready.put(requestClass);
  }

  wakeGroup(group: string): void {
    for (const requestClass of this.blockedInGroups.get(group) ?? []) this.wake(requestClass);
  }

  wakeDeviceWork(): void {
    for (const requestClass of this.classes.values())
      if (requestClass.distinct.some(({ gpu, claims }) => gpu ?? claims)) this.wake(requestClass);
  }

  /** Work keeps its entry, and so its time in the queue, while it asks for the same from the same place in the order. */
  private entryFor(pending: Pending, before: readonly Entry[], sinceMs: number): Entry {
    const key = classKeyOf(pending);
    // Work that has come under a gate starts anew, and so gives up any capacity that was held for it.
    const kept = before.find(
      (it) =>
        it.requestClass.key === key &&
        comparePending(it.pending, pending) === 0 &&
        (it.gate !== undefined || gateOf(this.cluster, pending) === undefined),
    );
    if (kept) return Object.assign(kept, { pending });
    const requestClass = this.classes.get(key) ?? newRequestClass(key, pending);
    this.classes.set(key, requestClass);
    requestClass.size++;
    const entry = {
      pending,
      requestClass,
      sinceMs,
      gate: undefined,
      refusals: 0,
      gone: false,
      heapIndex: -1,
    };
    if (pending.isRepair) this.repairs.add(entry);
    this.restore(entry);
    return entry;
  }

  private remove(entry: Entry, reason: CloseReason): void {
    const { requestClass } = entry;
    entry.gone = true;
    this.setAside(entry);
    this.repairs.delete(entry);
    if (entry.gate !== undefined) this.gated.remove(entry.gate, entry);
    requestClass.size--;
    if (requestClass.size > 0) return;
    this.unblock(requestClass);
    this.classes.delete(requestClass.key);
    this.onClosed(requestClass.key, reason);
  }

  private unblock(requestClass: RequestClass): void {
    if (requestClass.group === undefined) this.unschedulable.delete(requestClass);
    else this.blockedInGroups.remove(requestClass.group, requestClass);
  }
}
