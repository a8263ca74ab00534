import type { Checked } from '#contracts';
import type { Node } from '#domain/cluster';
import type { Clock } from '#runtime';
import type { SyncObserver } from './session.js';

export interface Timeouts {
  closedTimeoutMs: number;
  silenceTimeoutMs: number;
}

/** What is known of one of this gateway's connections, or of another gateway and so of all its nodes. */
interface Vitals {
  heardAtMs: number;
  probedAtMs?: number;
  closedAtMs?: number;
  /** When a living node last depended on it. */
  neededAtMs: number;
}

export type Silent = Checked<'node.lose'>['nodes'][number];

/** Any message proves a node alive, so only quiet nodes are probed. */
export class Health implements SyncObserver {
  private readonly vitals = new Map<string, Vitals>();

  constructor(
    private readonly clock: Clock,
    private readonly gateway: string,
    private readonly timeouts: Timeouts,
    private readonly probe: (node: string) => void,
  ) {}

  /** Takes a gateway's id as well. */
  received(connection: string): void {
    const nowMs = this.clock.elapsedMs();
    this.vitalsOf(connection, nowMs).heardAtMs = nowMs;
  }

  closed(connection: string): void {
    const nowMs = this.clock.elapsedMs();
    this.vitalsOf(connection, nowMs).closedAtMs ??= nowMs;
  }

  isClosed(connection: string): boolean {
    return this.vitals.get(connection)?.closedAtMs !== undefined;
  }

  forget(): void {
    this.vitals.clear();
  }

  /** Probes the quiet nodes, and gives the dead ones. No time before `graceSinceMs` counts against a node. */
  check(nodes: Iterable<Node>, graceSinceMs: number): Silent[] {
    const nowMs = this.clock.elapsedMs();
    const { closedTimeoutMs, silenceTimeoutMs } = this.timeouts;
    const silent: Silent[] = [];
    for (const { name: node, life, registration } of nodes) {
      if (life !== 'alive') continue;
      const { connection, gateway } = registration;
      const vitals = this.vitalsOf(gateway === this.gateway ? connection : gateway, nowMs);
      vitals.neededAtMs = nowMs;
      if (nowMs - Math.max(vitals.closedAtMs ?? Infinity, graceSinceMs) >= closedTimeoutMs)
        silent.push({ node, connection, reason: 'closed' });
      else if (nowMs - Math.max(vitals.heardAtMs, graceSinceMs) >= silenceTimeoutMs)
        silent.push({ node, connection, reason: 'silent' });
      else if (
        gateway === this.gateway &&
        nowMs - Math.max(vitals.heardAtMs, vitals.probedAtMs ?? 0) >= silenceTimeoutMs / 3
      ) {
        vitals.probedAtMs = nowMs;
        this.probe(node);
      }
    }
    for (const [key, { neededAtMs }] of this.vitals)
      if (nowMs - neededAtMs > silenceTimeoutMs) this.vitals.delete(key);
    return silent;
  }

  private vitalsOf(key: string, nowMs: number): Vitals {
    let vitals = this.vitals.get(key);
    if (!vitals)
      this.vitals.set(
        key,
        (vitals = { heardAtMs: nowMs, probedAtMs: undefined, closedAtMs: undefined, neededAtMs: nowMs }),
      );
    return vitals;
  }
}
