import { type Figures, medians } from './figures.js';

const SAMPLES = 3;

interface Cost {
  cpuMs: number;
  /** Of the longest. */
  stepMs: number;
}

/** What work costs its own thread, on a machine that may be busy. */
function costOf(steps: Iterator<unknown>): Cost {
  const cost = { cpuMs: 0, stepMs: 0 };
  for (let isDone = false; !isDone;) {
    const [startMs, before] = [performance.now(), process.cpuUsage()];
    isDone = !!steps.next().done;
    const { user, system } = process.cpuUsage(before);
    // CPU time counts the collector's threads too, and elapsed time counts other processes.
    const tookMs = Math.min(performance.now() - startMs, (user + system) / 1000);
    cost.cpuMs += tookMs;
    cost.stepMs = Math.max(cost.stepMs, tookMs);
  }
  return cost;
}

export function medianCostOf(work: () => Iterator<unknown>): Figures {
  const costs = Array.from({ length: SAMPLES }, () => costOf(work()));
  return medians(costs.map(({ cpuMs, stepMs }) => ({ 'CPU, ms': cpuMs, 'longest step, ms': stepMs })));
}
