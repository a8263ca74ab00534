import type { Cursor } from '#contracts';
import { snapshotOf, type Cluster } from '#domain/cluster';
import type { GcsPorts } from '../ports.js';

const DEFAULT_EVERY = 20_000;

/** Takes a snapshot once the tail is as long as the live state is large, so neither restarts nor writes grow with history. */
export class Snapshots {
  private saving = false;

  constructor(
    private readonly ports: GcsPorts,
    private readonly cluster: Cluster,
    private position: number,
  ) {}

  /** Only between commits, when the state holds nothing uncommitted. */
  takeIfDue(at: Cursor): void {
    const { nodes, jobs, attempts, groups } = this.cluster;
    const every = Math.max(
      this.ports.settings.snapshotEvery ?? DEFAULT_EVERY,
      nodes.size + jobs.size + attempts.size + groups.size,
    );
    if (this.saving || at.position - this.position < every) return;
    this.take(at).catch((err: unknown) => this.ports.host.log.warn({ err }, 'cannot save a snapshot'));
  }

  async take({ position, hash }: Cursor): Promise<void> {
    this.saving = true;
    this.position = position;
    try {
      await this.ports.store.saveSnapshot({ position, hash }, snapshotOf(this.cluster));
    } finally {
      this.saving = false;
    }
  }
}
