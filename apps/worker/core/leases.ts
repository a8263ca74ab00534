import { KEEPALIVE_MS } from '#contracts';
import type { Cancel } from '#runtime';
import type { Connection } from './connection.js';
import type { WorkerPorts } from './ports.js';

const VIEWS_PER_LEASE = 4;
/** A gateway gets half of the shortest lease to answer, so that another can renew it in time, but no less than this. */
const LEAST_PATIENCE_MS = 3000;

interface LeaseHolders {
  /** Infinity if no attempt has a lease. */
  shortestLeaseMs(): number;
  sendView(): void;
}

/**
 * When the cluster last confirmed this node, and the extra views that short leases need.
 *
 * A confirmation names a time on this machine's own clock, from before the question left it. However late the
 * answer comes, a lease therefore ends no later than the ledger reckons, and no two clocks have to agree.
 */
export class Leases {
  confirmedAtMs = -Infinity;
  private next: { atMs: number; cancel: Cancel } | undefined;
  private cancelRequest: Cancel | undefined;

  constructor(
    private readonly ports: WorkerPorts,
    private readonly connection: Connection,
    private readonly holders: LeaseHolders,
  ) {}

  confirm(atMs: number): void {
    this.confirmedAtMs = Math.max(this.confirmedAtMs, Math.min(atMs, this.ports.machine.uptimeMs()));
  }

  /** Whether such a lease outlasts the next view. If not, one is sent now. */
  allowsStart(leaseMs: number): boolean {
    const { host, machine } = this.ports;
    if (this.confirmedAtMs + leaseMs - machine.uptimeMs() >= leaseMs / VIEWS_PER_LEASE) return true;
    this.cancelRequest ??= host.clock.after(0, () => {
      this.cancelRequest = undefined;
      this.holders.sendView();
    });
    return false;
  }

  /** The worker holds an attempt with this lease. The keepalive is enough for a long one. */
  keep(leaseMs: number): void {
    const { host, settings } = this.ports;
    const pauseMs = leaseMs / VIEWS_PER_LEASE;
    if (pauseMs >= (settings.keepaliveMs ?? KEEPALIVE_MS)) return;
    const atMs = host.clock.elapsedMs() + pauseMs;
    if (this.next && this.next.atMs <= atMs) return;
    this.next?.cancel();
    this.next = { atMs, cancel: host.clock.after(pauseMs, () => this.tick(pauseMs)) };
  }

  stop(): void {
    this.next?.cancel();
    this.cancelRequest?.();
  }

  private tick(pauseMs: number): void {
    this.next = undefined;
    const leaseMs = this.holders.shortestLeaseMs();
    if (leaseMs === Infinity) return;
    this.holders.sendView();
    this.connection.awaitAnswer(pauseMs, Math.max(LEAST_PATIENCE_MS, leaseMs / 2));
    this.keep(leaseMs);
  }
}
