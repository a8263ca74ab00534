import type { Load } from '#contracts';
import { gateOf, isJob, loadOf, pendingOf, type Cluster, type Group, type Job } from '#domain/cluster';
import type { Clock } from '#runtime';
import { KeptWalk } from './kept-walk.js';
import { Pacer } from './pacer.js';

export interface Counts {
  load: Load;
  nodes: Record<'alive' | 'dead', { drained: number; undrained: number }>;
  /** Tasks and bundles that wait only for room or for a limit. */
  queued: number;
  /** The longest that a job or group has been queued while none of it runs. */
  longestWaitMs: number;
}

/**
 * Counts the whole cluster for /metrics, in slices, and only when asked.
 *
 * A job's age would make a poor wait: it may have been held, or blocked by another job, or running until a moment ago.
 * The ledger does not say since when work could have started, so a wait begins with the first count that finds it.
 * Only a job that is new since the last count, and has neither run nor parents, has waited since its submission.
 */
export class Census {
  private readonly waitingSinceMs = new WeakMap<Job | Group, number>();
  private countedPosition = 0;
  private readonly walk: KeptWalk<Counts>;

  constructor(
    private readonly cluster: Cluster,
    private readonly clock: Clock,
  ) {
    this.walk = new KeptWalk(clock, () => this.count());
  }

  counts(): Promise<Counts> {
    return this.walk.resultFor(this.cluster.nodes.size + this.cluster.jobs.size);
  }

  private async count(): Promise<Counts> {
    const { cluster, clock } = this;
    const { position } = cluster;
    const nowMs = clock.now();
    const nodes = { alive: { drained: 0, undrained: 0 }, dead: { drained: 0, undrained: 0 } };
    for (const { life, drain } of cluster.nodes.values())
      if (life !== 'retired') nodes[life][drain ? 'drained' : 'undrained']++;
    const counts = { load: loadOf(cluster), nodes, queued: 0, longestWaitMs: 0 };

    await new Pacer(clock).each([...cluster.jobs.values(), ...cluster.groups.values()], (work) => {
      const queued = this.queuedOf(work);
      counts.queued += queued;
      if (queued === 0 || (isJob(work) && work.attempts.size > 0))
        return void this.waitingSinceMs.delete(work);
      const sinceMs = this.waitingSinceMs.get(work) ?? this.submissionIfNew(work) ?? nowMs;
      this.waitingSinceMs.set(work, sinceMs);
      counts.longestWaitMs = Math.max(counts.longestWaitMs, nowMs - sinceMs);
    });
    this.countedPosition = position;
    return counts;
  }

  private queuedOf(work: Job | Group): number {
    return pendingOf(this.cluster, work)
      .filter((pending) => gateOf(this.cluster, pending) === undefined)
      .reduce((sum, { count, request }) => sum + count * request.demands.length, 0);
  }

  private submissionIfNew(work: Job | Group): number | undefined {
    if (work.position <= this.countedPosition) return undefined;
    if (!isJob(work)) return work.placed ? undefined : work.createdAtMs;
    return work.hasStarted || work.spec.dependencies ? undefined : work.submittedAtMs;
  }
}
