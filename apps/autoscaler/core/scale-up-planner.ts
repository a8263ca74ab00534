import type { Cluster } from '#domain/cluster';
import { planScaleUp, ScaleUpCache, type ScaleUpPlan } from '#domain/scaling';
import type { FleetWriter } from './fleet-writer.js';
import type { AutoscalerPorts } from './ports.js';

/** Backoffs and what the cache holds run out without an event. */
export const REPLAN_MS = 2000;
/** The autoscaler rests this many times as long as it worked, so that a long queue cannot take a core. */
const REST_FACTOR = 4;
/** A plan blocks the process, and must stay well within the lease. */
const LONGEST_PLAN_MS = 500;
const FIRST_WINDOW_JOBS = 30_000;
const MIN_WINDOW_JOBS = 3000;

/** Plans for as much of the queue as this machine can do quickly. It outlasts a term, which one slow plan may end. */
export class ScaleUpPlanner {
  private readonly cache = new ScaleUpCache();
  private readonly window = { jobs: FIRST_WINDOW_JOBS, turn: 0 };
  private restUntilMs = 0;
  private latest: { plan: ScaleUpPlan; version: string; atMs: number } | undefined;

  constructor(private readonly ports: Pick<AutoscalerPorts, 'host' | 'providers'>) {}

  get restMs(): number {
    return this.restUntilMs - this.ports.host.clock.elapsedMs();
  }

  restAfter(startMs: number): void {
    const endMs = this.ports.host.clock.elapsedMs();
    this.restUntilMs = endMs + REST_FACTOR * (endMs - startMs);
  }

  takesAll({ jobs }: Cluster): boolean {
    return jobs.size <= this.window.jobs;
  }

  /** The plan for how things stand. With `allowStale`, the last one will do while the autoscaler rests. */
  plan(cluster: Cluster, writer: FleetWriter, { allowStale = false } = {}): ScaleUpPlan {
    const { latest, cache, window } = this;
    const { host, providers } = this.ports;
    const atMs = host.clock.elapsedMs();
    const version = `${cluster.timeline} ${cluster.position} ${writer.head.epoch} ${writer.position}`;
    if (latest?.version === version && atMs - latest.atMs < REPLAN_MS) return latest.plan;
    if (latest && allowStale && this.restMs > 0) return latest.plan;

    const plan = planScaleUp(
      { cluster, fleet: writer.fleet, nowMs: host.clock.now(), providers, cache },
      window,
    );
    const tookMs = host.clock.elapsedMs() - atMs;
    window.turn++;
    if (tookMs > LONGEST_PLAN_MS) window.jobs = Math.max(MIN_WINDOW_JOBS, window.jobs / 2);
    else if (tookMs < LONGEST_PLAN_MS / 2 && !this.takesAll(cluster)) window.jobs *= 2;
    this.latest = { plan, version, atMs };
    this.restAfter(atMs);
    return plan;
  }

  /** The last plan keeps its cluster in memory. */
  forget(): void {
    this.latest = undefined;
  }
}
