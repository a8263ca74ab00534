import type { Checked } from '#contracts';
import type { Node } from '#domain/cluster';
import type { Clock, LedgerProgress } from '#runtime';
import type { GatewaySettings } from './ports.js';

export const CHECK_MS = 250;
/** A check that is later than this shows that the gateway's own process stalled. */
const LONGEST_DELAY_MS = 2000;
/** The follower asks gcs for the head every second. */
const CONTACT_MS = 3000;

/** Of one of this gateway's connections, or of another gateway and so of all its nodes. */
interface Liveness {
  heardAtMs: number;
  probedAtMs: number;
  /** Infinity while it is open. */
  closedAtMs: number;
  /** When a living node last depended on it. */
  neededAtMs: number;
}

export type DeadNode = Checked<'node.lose'>['nodes'][number];

/**
 * Finds dead nodes. Any message proves a node alive, so only quiet nodes are probed. Only silence that this gateway
 * could observe counts: a takeover, an outage of the bus or of gcs, or a stall of this process starts the count again.
 */
export class HealthMonitor {
  observingSinceMs = 0;
  /** How long gcs has been out of reach while this process ran. */
  isolatedMs = 0;
  private epoch: number | undefined;
  private checkedAtMs = -Infinity;
  private readonly liveness = new Map<string, Liveness>();

  constructor(
    private readonly clock: Clock,
    private readonly gateway: string,
    private readonly timeouts: Required<GatewaySettings>,
  ) {}

  /** Takes the id of a connection or of another gateway. */
  heard(id: string): void {
    const nowMs = this.clock.elapsedMs();
    this.livenessOf(id, nowMs).heardAtMs = nowMs;
  }

  closed(connection: string): void {
    const nowMs = this.clock.elapsedMs();
    this.livenessOf(connection, nowMs).closedAtMs = nowMs;
  }

  isClosed(connection: string): boolean {
    return Number.isFinite(this.liveness.get(connection)?.closedAtMs);
  }

  reset(): void {
    this.liveness.clear();
  }

  /** Called every CHECK_MS, before `checkNodes`. */
  checkSelf(contact: LedgerProgress['contact']): void {
    const { closedTimeoutMs, silenceTimeoutMs } = this.timeouts;
    const nowMs = this.clock.elapsedMs();
    const gapMs = nowMs - this.checkedAtMs;
    const stalled = gapMs > CHECK_MS + Math.min(LONGEST_DELAY_MS, closedTimeoutMs / 2, silenceTimeoutMs / 3);
    const inContact = contact !== undefined && nowMs - contact.atMs <= CONTACT_MS;
    if (stalled || !inContact || contact.epoch !== this.epoch) this.observingSinceMs = nowMs;
    this.isolatedMs = inContact || stalled ? 0 : this.isolatedMs + gapMs;
    this.epoch = contact?.epoch;
    this.checkedAtMs = nowMs;
  }

  /** Probes the quiet nodes, and gives the dead ones. */
  checkNodes(nodes: Iterable<Node>, probe: (node: string) => void): DeadNode[] {
    const { closedTimeoutMs, silenceTimeoutMs } = this.timeouts;
    const nowMs = this.checkedAtMs;
    const observedMs = (sinceMs: number): number => nowMs - Math.max(sinceMs, this.observingSinceMs);
    const dead: DeadNode[] = [];
    for (const { name: node, life, registration } of nodes) {
      if (life !== 'alive') continue;
      const { connection, gateway } = registration;
      const isOwn = gateway === this.gateway;
      const liveness = this.livenessOf(isOwn ? connection : gateway, nowMs);
      const { closedAtMs, heardAtMs, probedAtMs } = liveness;
      liveness.neededAtMs = nowMs;
      if (observedMs(closedAtMs) >= closedTimeoutMs) dead.push({ node, connection, reason: 'closed' });
      else if (observedMs(heardAtMs) >= silenceTimeoutMs) dead.push({ node, connection, reason: 'silent' });
      else if (isOwn && nowMs - Math.max(heardAtMs, probedAtMs) >= silenceTimeoutMs / 3) {
        liveness.probedAtMs = nowMs;
        probe(node);
      }
    }
    for (const [id, { neededAtMs }] of this.liveness)
      if (nowMs - neededAtMs > silenceTimeoutMs) this.liveness.delete(id);
    return dead;
  }

  private livenessOf(id: string, nowMs: number): Liveness {
    const known = this.liveness.get(id);
    if (known) return known;
    const fresh = { heardAtMs: nowMs, probedAtMs: 0, closedAtMs: Infinity, neededAtMs: nowMs };
    this.liveness.set(id, fresh);
    return fresh;
  }
}
