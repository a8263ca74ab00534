import { type DeviceGrant, MAX_DEVICES_PER_CLAIM } from '#contracts';
import { Alternatives } from './alternatives.js';
import { AllocationError } from './options.js';
import type { DeviceProblem } from './problem.js';
import { missingClass, type Request, requestsOf } from './requests.js';
import { gpuGrant, gpusFor, gpuShortage } from './shorthand.js';
import { Meter, type Stop, type StopCause, Stopped } from './stop.js';
import { Supplies } from './supplies.js';

export type Allocation =
  | { readonly verdict: 'allocated'; readonly grants: DeviceGrant[] }
  | { readonly verdict: 'unschedulable' | 'error'; readonly reason: string }
  | { readonly verdict: 'stopped'; readonly cause: StopCause; readonly reason: string };

function unschedulable({ faults: [fault] }: DeviceProblem, reason: string): Allocation {
  return { verdict: 'unschedulable', reason: fault ? `${reason} (${fault})` : reason };
}

/** Names a request that fails by itself, if there is one. */
function explain(requests: readonly Request[], alternatives: Alternatives): string {
  const alone = requests.find(({ options }) => options.every(({ need }) => !alternatives.solve([need])));
  if (alone) return alone.options.map(({ label, shortage }) => `${label} ${shortage()}`).join('; ');
  return `each device request fits alone, but not all together, given the free devices, constraints, shared counters and ${MAX_DEVICES_PER_CLAIM} devices a claim`;
}

function search(problem: DeviceProblem, meter: Meter): Allocation {
  meter.spend(0);
  const setting = { problem, meter, supplies: new Supplies(problem) };
  const requests = requestsOf(setting);
  const alternatives = new Alternatives(setting, requests);
  const solution = alternatives.best();
  if (!solution) return unschedulable(problem, explain(requests, alternatives));
  const grants = solution.choices
    .toSorted((a, b) => a.need - b.need || a.device - b.device)
    .flatMap(({ need, device }) => {
      const stock = problem.stocks[device];
      return (stock && solution.options[need]?.grant(stock)) ?? [];
    });
  return { verdict: 'allocated', grants };
}

/** Finds devices for every claim and the GPU shorthand, or for none. It changes nothing. */
export function allocate(problem: DeviceProblem, stop: Stop = {}): Allocation {
  const { gpu, claims, countersLeft } = problem;
  if (gpu) {
    const gpus = gpusFor(problem, gpu).slice(0, gpu.count);
    if (gpus.length < gpu.count) return unschedulable(problem, gpuShortage(problem, gpu));
    // With no claim or counter to weigh them against, the first that suit are an answer.
    if (claims.length === 0 && countersLeft.size === 0)
      return { verdict: 'allocated', grants: gpus.map(({ device }) => gpuGrant(device, gpu)) };
  }
  const missing = missingClass(problem);
  if (missing) return { verdict: 'unschedulable', reason: missing };
  try {
    return search(problem, new Meter(stop));
  } catch (error) {
    if (error instanceof Stopped) return { verdict: 'stopped', cause: error.why, reason: error.message };
    if (error instanceof AllocationError) return { verdict: 'error', reason: error.message };
    throw error;
  }
}
