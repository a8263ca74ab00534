import type { EventData, LedgerEvent } from '#contracts';
import { Check } from './check.js';

interface NodeLife {
  /** The worker's lock, or else its journal. */
  worker: string;
  death?: EventData<'node.died'>['reason'];
}

interface Lease {
  leaseMs: number;
  worker: string | undefined;
  isCleared: boolean;
  /** When its node died under it. */
  lostAtMs?: number;
}

/**
 * No attempt starts while an earlier one of its task may still run. A task has one live attempt at a time, so it is
 * enough that a leased attempt ends only on evidence, and that one worker at a time is a node.
 */
export class OverlapCheck extends Check {
  private readonly nodes = new Map<string, NodeLife>();
  private readonly leases = new Map<string, Lease>();

  see({ type, data, time }: LedgerEvent): void {
    if (type === 'node.registered') this.register(data);
    else if (type === 'node.retired') this.nodes.delete(data.node);
    else if (type === 'node.died') {
      const node = this.nodes.get(data.node);
      if (node) node.death = data.reason;
    } else if (type === 'attempt.placed') {
      const { attempt, node, leaseMs, admitByMs } = data;
      const worker = this.nodes.get(node)?.worker;
      if (leaseMs !== undefined)
        this.leases.set(attempt, { leaseMs, worker, isCleared: admitByMs === undefined });
    } else if ('attempt' in data) {
      const lease = this.leases.get(data.attempt);
      if (!lease) return;
      if (type === 'attempt.cleared') lease.isCleared = true;
      else if (type === 'attempt.lost') lease.lostAtMs = Date.parse(time);
      else if (type === 'attempt.found') this.find(lease, data);
      else if (type === 'attempt.released') this.release(lease, data);
      else if (type === 'attempt.ended') this.end(lease, data, time);
    }
  }

  private register({ node: name, lock, journal }: EventData<'node.registered'>): void {
    const before = this.nodes.get(name);
    if (before && !before.death && before.worker !== lock && before.worker !== journal)
      this.report(`a second worker registers as node ${name}, which is alive`);
    // A worker that gains a lock is the same one, upgraded.
    if (before?.worker === journal && lock !== undefined)
      for (const lease of this.leases.values()) if (lease.worker === journal) lease.worker = lock;
    this.nodes.set(name, { worker: lock ?? journal });
  }

  private find(lease: Lease, { attempt, node, completed }: EventData<'attempt.found'>): void {
    const worker = this.nodes.get(node)?.worker;
    if (completed) lease.worker = worker;
    else if (worker !== lease.worker)
      this.report(`attempt ${attempt} is found by another worker than it ran under`);
    lease.lostAtMs = undefined;
  }

  /** A release is its own worker's word that its processes are gone, so any end may follow. */
  private release(lease: Lease, { attempt, node }: EventData<'attempt.released'>): void {
    const { worker, death } = this.nodes.get(node) ?? {};
    if (worker !== lease.worker || death)
      this.report(`attempt ${attempt} is released while it may still run`);
    this.leases.delete(attempt);
  }

  private end(lease: Lease, ended: EventData<'attempt.ended'>, time: string): void {
    this.leases.delete(ended.attempt);
    if (lease.isCleared && !this.isOver(lease, ended, time))
      this.report(`attempt ${ended.attempt} ends while it may still run`);
  }

  private isOver(
    lease: Lease,
    { node, reason, evidence }: EventData<'attempt.ended'>,
    time: string,
  ): boolean {
    const { worker, death } = this.nodes.get(node) ?? {};
    const isOwnWorker = worker === lease.worker;
    switch (evidence) {
      case 'lease-lapsed':
        // A time that lies as far before the loss shows that the clock has stepped back.
        return lease.lostAtMs !== undefined && Math.abs(Date.parse(time) - lease.lostAtMs) >= lease.leaseMs;
      case 'goodbye':
        return isOwnWorker && death === 'goodbye';
      case 'retired':
        return death !== undefined;
      case 'worker-returned':
        // One that comes back with less than its tasks need registers only after they have ended.
        return isOwnWorker || death !== undefined;
      default: {
        const isReported = evidence !== undefined || (reason !== 'NODE_LOST' && reason !== 'DECLINED');
        return isReported && isOwnWorker && !death;
      }
    }
  }
}
