import { type DeviceGrant, MAX_DEVICES_PER_CLAIM } from '#contracts';
import { gpuGrant, gpusFor, gpuShortage } from './gpu-request.js';
import { type DeviceProblem, subrequestsOf } from './problem.js';
import { AllocationError, type PrioritizedList, RequestEncoder } from './requests.js';
import { StepCounter, type SearchLimits, type StopCause, Stopped } from './limits.js';
import { SubrequestSearch } from './subrequest-search.js';

export type Allocation =
  | { readonly verdict: 'allocated'; readonly grants: DeviceGrant[] }
  | { readonly verdict: 'unschedulable' | 'error'; readonly reason: string }
  | { readonly verdict: 'stopped'; readonly cause: StopCause; readonly reason: string };

/**
 * Finds devices for every claim and the GPU request, or for none. It changes nothing.
 *
 * Allocation is a constraint problem, solved in three layers. `RequestEncoder` runs the CEL selectors and turns
 * each request into a count of candidate devices, and Kubernetes' rules into resources that candidates consume.
 * `SubrequestSearch` chooses from each `firstAvailable` list, in order of preference. For each such choice,
 * `Search` assigns the devices or proves that it cannot be done. All three count their steps, and so can be stopped.
 */
export function allocate(problem: DeviceProblem, limits: SearchLimits = {}): Allocation {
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
    return solve(problem, new StepCounter(limits));
  } catch (error) {
    if (error instanceof Stopped) return { verdict: 'stopped', cause: error.why, reason: error.message };
    if (error instanceof AllocationError) return { verdict: 'error', reason: error.message };
    throw error;
  }
}

function solve(problem: DeviceProblem, steps: StepCounter): Allocation {
  const encoder = new RequestEncoder(problem, steps);
  const lists = encoder.encode();
  const search = new SubrequestSearch(lists, encoder.resources.left, steps);
  const solution = search.best();
  if (!solution) return unschedulable(problem, explain(lists, search));
  const grants = solution.assignments
    .toSorted((a, b) => a.request - b.request || a.device - b.device)
    .flatMap(({ request, device }) => {
      const [subrequest, available] = [solution.chosen[request], problem.devices[device]];
      return subrequest && available ? subrequest.grant(available.device) : [];
    });
  return { verdict: 'allocated', grants };
}

function missingClass({ claims, classes }: DeviceProblem): string | undefined {
  for (const claim of claims)
    for (const { name, spec } of (claim.devices.requests ?? []).flatMap(subrequestsOf))
      if (!classes.has(spec.deviceClassName))
        return `claim ${claim.name}, request ${name}: no DeviceClass is named ${spec.deviceClassName}`;
  return undefined;
}

function unschedulable({ faults: [fault] }: DeviceProblem, reason: string): Allocation {
  return { verdict: 'unschedulable', reason: fault ? `${reason} (${fault})` : reason };
}

/** Names a request that fails by itself, if there is one. */
function explain(lists: readonly PrioritizedList[], search: SubrequestSearch): string {
  const alone = lists.find(({ subrequests }) => subrequests.every(({ request }) => !search.solve([request])));
  if (alone) return alone.subrequests.map(({ label, shortage }) => `${label} ${shortage()}`).join('; ');
  return `each device request fits alone, but not all together, given the free devices, constraints, shared counters and ${MAX_DEVICES_PER_CLAIM} devices a claim`;
}
