import type { LedgerEvent } from '#contracts';
import { emptyCluster, evolve, isEmpty, restoreCluster, type Cluster } from '#domain/cluster';
import type { Fleet } from '#domain/scaling';
import { runUntil, type LedgerProgress } from '#runtime';
import type { AutoscalerPorts } from './ports.js';

const WAIT_MS = 2000;
const RETRY_MS = 200;

/** The cluster as one term of the autoscaler sees it. */
export class LedgerView {
  cluster: Cluster = emptyCluster();
  /** With nothing to scale, the ledger is not followed at all: gcs tells when a node type comes. */
  private suspended = false;
  private following = new AbortController();
  private progress: LedgerProgress;
  private readonly emptySinceMs = new Map<string, number>();

  constructor(
    private readonly ports: Pick<AutoscalerPorts, 'follow' | 'host' | 'gcs'>,
    private readonly ended: AbortSignal,
    private readonly changed: () => void,
  ) {
    ended.addEventListener('abort', () => this.following.abort());
    this.progress = this.follow();
  }

  /** Whether the view has caught up with what gcs last said, and may be acted on. */
  get isCurrent(): boolean {
    const { contact, cursor } = this.progress;
    return this.suspended || (contact !== undefined && cursor.position >= contact.position);
  }

  /** Also resolves when the following ends, since the position then never comes. */
  async reach(position: number): Promise<void> {
    if (this.suspended) await this.resumeOnType(0);
    const { signal } = this.following;
    if (signal.aborted) return;
    await new Promise<void>((resolve) => {
      const done = (): void => {
        signal.removeEventListener('abort', done);
        resolve();
      };
      signal.addEventListener('abort', done);
      void this.progress.reach(position).then(done);
    });
  }

  /** A view that is suspended on the way must be asked once more, in case a node type has come. */
  async catchUp(position: number): Promise<void> {
    await this.reach(position);
    await this.reach(position);
  }

  suspend(): void {
    if (this.suspended) return;
    this.suspended = true;
    this.following.abort();
    this.cluster = emptyCluster();
    void this.watchForTypes(this.following);
  }

  /** Notes which of the fleet's nodes are empty. A new term starts counting anew, which only keeps them longer. */
  noteIdleness({ instances }: Fleet): void {
    for (const name of this.emptySinceMs.keys()) if (!instances.has(name)) this.emptySinceMs.delete(name);
    for (const { id, state } of instances.values()) {
      const node = this.cluster.nodes.get(id);
      if (state !== 'RUNNING' || !node || node.drain || !isEmpty(node)) this.emptySinceMs.delete(id);
      else if (!this.emptySinceMs.has(id)) this.emptySinceMs.set(id, this.ports.host.clock.elapsedMs());
    }
  }

  /** A node is idle from when it is empty and keeps no results. That may lie ahead. */
  idleMs(node: string): number {
    const { clock } = this.ports.host;
    const nowMs = clock.elapsedMs();
    const sinceKeepingMs = clock.now() - (this.cluster.nodes.get(node)?.keepsResultsUntilMs ?? -Infinity);
    return Math.min(nowMs - (this.emptySinceMs.get(node) ?? nowMs), sinceKeepingMs);
  }

  private follow(): LedgerProgress {
    const reset = (chunks: string[]): void => {
      this.cluster = restoreCluster(chunks);
      this.changed();
    };
    return this.ports.follow({ reset, apply: (events) => this.apply(events) }, this.following.signal);
  }

  private apply(events: LedgerEvent[]): void {
    for (const event of events) {
      evolve(this.cluster, event);
      if (event.type === 'attempt.placed' || event.type === 'bundle.placed')
        this.emptySinceMs.delete(event.data.node);
    }
    this.changed();
  }

  private watchForTypes(suspendedFrom: AbortController): Promise<void> {
    const stopped = (): boolean => this.following !== suspendedFrom || this.ended.aborted;
    return runUntil(this.ports.host, { delayMs: RETRY_MS, stopped }, () => this.resumeOnType(WAIT_MS));
  }

  private async resumeOnType(waitMs: number): Promise<void> {
    const timeoutMs = waitMs + WAIT_MS;
    const { result } = await this.ports.gcs.call('nodetype.await', { waitMs }, { timeoutMs });
    if (!result.any || !this.suspended || this.ended.aborted) return;
    this.following = new AbortController();
    this.suspended = false;
    this.progress = this.follow();
    this.changed();
  }
}
