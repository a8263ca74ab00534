import type { Outcome, TaskOutcome } from '../outcome.js';
import { attemptsOf, capacitySpans, HOUR_MS, overlapMs, type Span } from './spans.js';

/** Amounts times hours: of cores, of GPUs, and of bytes. */
interface Hours {
  cpu: number;
  gpu: number;
  memory: number;
}

/** What a fleet offered over a period, and what that cost. */
export interface Supply extends Hours {
  cost: number;
}

export interface UseFigures {
  /** Held within the period. */
  cpuHours: number;
  gpuHours: number;
  /** Those, as a share of all that the fleet had. Null when it had none. */
  cpuUtilisation: number | null;
  gpuUtilisation: number | null;
  /** Of the fleet over the period, idle or not. Projects divide it by what they held. Null when no node has a price. */
  cost: number | null;
  preemptions: number;
  /** How long preempted attempts had run, and that times their cores and their GPUs. */
  preemptedHours: number;
  preemptedCpuHours: number;
  preemptedGpuHours: number;
}

export function supplyOf(outcome: Outcome, period: Span): Supply {
  const supply = { cpu: 0, gpu: 0, memory: 0, cost: 0 };
  for (const step of capacitySpans(outcome)) {
    const hours = overlapMs(step, period) / HOUR_MS;
    supply.cpu += (step.cpuMillis / 1000) * hours;
    supply.gpu += (step.gpuMillis / 1000) * hours;
    supply.memory += step.memoryBytes * hours;
    supply.cost += step.pricePerHour * hours;
  }
  return supply;
}

const shareOf = (part: number, whole: number): number | null => (whole > 0 ? part / whole : null);

export class UseTally {
  /** The sum of each task's dominant share of the supply: a task that takes all the memory pays for idle cores too. */
  dominantShare = 0;
  private readonly sums = {
    cpuHours: 0,
    gpuHours: 0,
    preemptions: 0,
    preemptedHours: 0,
    preemptedCpuHours: 0,
    preemptedGpuHours: 0,
  };

  constructor(
    private readonly supply: Supply,
    private readonly period: Span,
  ) {}

  add(task: TaskOutcome): void {
    const { sums, supply } = this;
    const [cores, gpus] = [task.held.cpuMillis / 1000, task.held.gpuMillis / 1000];
    for (const { reason, startMs, endMs } of task.earlier ?? []) {
      if (reason !== 'preempted') continue;
      const hours = (endMs - startMs) / HOUR_MS;
      sums.preemptions += 1;
      sums.preemptedHours += hours;
      if (task.inGroup) continue;
      sums.preemptedCpuHours += cores * hours;
      sums.preemptedGpuHours += gpus * hours;
    }
    if (task.inGroup) return;
    const hours = attemptsOf(task).reduce((sum, span) => sum + overlapMs(span, this.period), 0) / HOUR_MS;
    sums.cpuHours += cores * hours;
    sums.gpuHours += gpus * hours;
    this.dominantShare += Math.max(
      shareOf(cores * hours, supply.cpu) ?? 0,
      shareOf(gpus * hours, supply.gpu) ?? 0,
      shareOf(task.held.memoryBytes * hours, supply.memory) ?? 0,
    );
  }

  /** `all` is the tally of all projects, which may be this one. */
  figures(all: UseTally): UseFigures {
    const { sums, supply } = this;
    const costShare = all === this ? 1 : (shareOf(this.dominantShare, all.dominantShare) ?? 0);
    return {
      ...sums,
      cpuUtilisation: shareOf(sums.cpuHours, supply.cpu),
      gpuUtilisation: shareOf(sums.gpuHours, supply.gpu),
      cost: supply.cost > 0 ? supply.cost * costShare : null,
    };
  }
}
