import { NODE_TYPE_LABEL, own, type EventData, type LedgerEvent } from '#contracts';
import type { PastNode } from '../history.js';

interface KnownNode {
  stay: PastNode;
  before: PastNode | undefined;
  /** It is being drained, and its work may take as long as it needs. */
  isWaitedFor: boolean;
}

/** The stays of a ledger's nodes. */
export class PastNodes {
  readonly stays: PastNode[] = [];
  private readonly known = new Map<string, KnownNode>();
  private readonly prices = new Map<string, number>();

  see({ type, data }: LedgerEvent, nowMs: number): void {
    if (type === 'nodetype.applied') this.prices.set(data.type.name, data.type.pricePerHour);
    if (type === 'node.registered') return this.register(data, nowMs);
    const node = 'node' in data ? this.known.get(data.node) : undefined;
    if (!node) return;
    if (type === 'node.draining') node.isWaitedFor = data.deadlineAtMs === undefined;
    if (type === 'node.undrained') node.isWaitedFor = false;
    if ((type === 'node.died' || type === 'node.retired') && node.stay.leaveMs === undefined)
      Object.assign(node.stay, { leaveMs: nowMs }, node.isWaitedFor && { leavesWhenEmpty: true });
    // The node was only unheard, and its tasks went on.
    if (type === 'attempt.found' && node.before) handOver(node.before, node.stay.joinMs);
  }

  private register({ node: name, offer: changed }: EventData<'node.registered'>, joinMs: number): void {
    const { stay: before, isWaitedFor = false } = this.known.get(name) ?? {};
    const isAlive = before && before.leaveMs === undefined;
    const offer = changed ?? before?.offer;
    if (!offer || (isAlive && !changed)) return;
    if (isAlive) handOver(before, joinMs);
    const pricePerHour = this.prices.get(own(offer.labels, NODE_TYPE_LABEL) ?? '');
    const stay = { name, offer, joinMs, pricePerHour };
    this.stays.push(stay);
    this.known.set(name, { stay, before, isWaitedFor });
  }
}

/** The stay gives way to the next without stopping anything. */
function handOver(stay: PastNode, atMs: number | undefined): void {
  stay.leaveMs = atMs;
  stay.leavesWhenEmpty = true;
}
