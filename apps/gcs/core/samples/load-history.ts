import type { Checked, Load, LoadSample } from '#contracts';
import type { Host } from '#runtime';
import type { Overview } from '../overview.js';
import type { Sample } from '../ports.js';
import type { Period } from './archive.js';
import type { Recorder } from './recorder.js';

const SERIES = 'load';
const POINTS = 400;
/** Of the present term, this much is told in detail. */
const RECENT_MS = 180_000;

function figuresOf({ cpuMillis, memoryBytes, gpuMillis, runningTasks, waitingTasks }: Load): number[] {
  const shares = [cpuMillis, memoryBytes, gpuMillis].flatMap(({ used, total }) => [used, total]);
  return [...shares, runningTasks, waitingTasks];
}

function loadIn({ series }: Sample): Load {
  const figure = (at: number): number => Math.round(series[SERIES]?.[at] ?? 0);
  const share = (at: number): Load['cpuMillis'] => ({ used: figure(at), total: figure(at + 1) });
  return {
    cpuMillis: share(0),
    memoryBytes: share(2),
    gpuMillis: share(4),
    runningTasks: figure(6),
    waitingTasks: figure(7),
  };
}

/** The cluster's load over time. */
export class LoadHistory {
  private readonly ledSinceMs: number;

  constructor(
    private readonly overview: Overview,
    private readonly host: Host,
    private readonly recorder: Recorder,
  ) {
    this.ledSinceMs = host.clock.now();
  }

  sample(): Promise<void> {
    return this.recorder.record({ [SERIES]: figuresOf(this.overview.load()) });
  }

  /** Oldest first. If the period reaches the present, the last one is `present`. */
  async read(asked: Checked<'cluster.load'>, present: Load): Promise<LoadSample[]> {
    const nowMs = this.host.clock.now();
    const parts = this.periodsOf(asked, nowMs).map((period) => this.recorder.read(period, [SERIES], POINTS));
    const samples = (await Promise.all(parts)).flat();
    const last = (asked.untilMs ?? nowMs) < nowMs ? undefined : { ...present, atMs: nowMs };
    const told = samples.map((sample, at): LoadSample => {
      const nextMs = samples[at + 1]?.fromMs ?? last?.atMs;
      const { fromMs, untilMs } = sample;
      return { ...loadIn(sample), atMs: fromMs, untilMs: untilMs === nextMs ? undefined : untilMs };
    });
    return last ? [...told, last] : told;
  }

  private periodsOf({ periodMs, untilMs }: Checked<'cluster.load'>, nowMs: number): Period[] {
    const endMs = Math.min(untilMs ?? nowMs, nowMs);
    if (periodMs !== undefined || untilMs !== undefined)
      return [{ fromMs: endMs - (periodMs ?? endMs), untilMs: endMs }];
    const recentMs = Math.max(this.ledSinceMs, nowMs - RECENT_MS);
    return [
      { fromMs: this.ledSinceMs, untilMs: recentMs },
      { fromMs: recentMs, untilMs: nowMs },
    ];
  }
}
