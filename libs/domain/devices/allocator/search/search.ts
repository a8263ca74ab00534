import type { StepCounter } from '../limits.js';
import { mayFitBins } from './bin-packing.js';
import { solveRelaxation } from './bounds.js';
import {
  append,
  assign,
  type Assignment,
  bind,
  consume,
  type DeviceCandidate,
  feasibleValues,
  fitsIn,
  groupBy,
  type Request,
  sizeOf,
  type State,
} from './model.js';
import { canonicalForm, interchangeableCandidates } from './symmetry.js';

const MAX_REMEMBERED_CHARACTERS = 16_000_000;

/**
 * The device search. Trying devices one by one, as Kubernetes does, learns that 21 of 20 GPUs cannot be had
 * only after every ordering of the 20. Here each state is first tried greedily, and then bounded by counting
 * and matching, which settles most problems outright. What remains is backtracking, the most constrained choice
 * first: on the value of a `matchAttribute` constraint while there is one, and then on a device, trying one of
 * each interchangeable group. A state that differs only in names from one that failed is not searched again.
 */
export class Search {
  private readonly failed = new Set<string>();
  private rememberedCharacters = 0;

  constructor(private readonly steps: StepCounter) {}

  solve(state: State): Assignment[] | undefined {
    this.steps.add(20 + sizeOf(state));
    const fewestSpareFirst = state.requests.toSorted((a, b) => spare(a) - spare(b));
    const greedy = firstFit({ ...state, requests: fewestSpareFirst });
    if (greedy) return greedy;
    const relaxed = solveRelaxation(state, this.steps);
    if (!relaxed || !mayFitBins(state, this.steps)) return undefined;
    // Without counters, capacities or constraints, the relaxation's answer is a solution.
    const matched = firstFit({ ...state, requests: relaxed });
    if (matched) return matched;
    const branch = tightestConstraint(state);
    if (!branch) return this.branchOnDevice(state);
    for (const value of branch.values) {
      const assignments = this.solveUnlessFailed(bind(state, branch.constraint, value));
      if (assignments) return assignments;
    }
    return undefined;
  }

  private branchOnDevice(state: State): Assignment[] | undefined {
    const request = tightestRequest(state);
    if (!request) return [];
    const ruledOut = new Set<number>();
    for (const group of interchangeableCandidates(state, request)) {
      const [candidate] = group;
      if (!candidate || ruledOut.size > spare(request)) break;
      const next = assign(state, request, candidate);
      const requests = next.requests.map((it) => {
        if (it.id !== request.id) return it;
        return { ...it, candidates: it.candidates.filter(({ device }) => !ruledOut.has(device)) };
      });
      const assignments = this.solveUnlessFailed(next, { ...next, requests });
      if (assignments) return [{ request: request.id, device: candidate.device }, ...assignments];
      for (const { device } of group) ruledOut.add(device);
    }
    return undefined;
  }

  /** `pruned` is `state` without candidates that are known to be in no solution. */
  private solveUnlessFailed(state: State, pruned = state): Assignment[] | undefined {
    const formOfState = (): string => {
      this.steps.add(2 * sizeOf(state));
      return canonicalForm(state);
    };
    const form = this.failed.size > 0 ? formOfState() : undefined;
    if (form !== undefined && this.failed.has(form)) return undefined;
    const assignments = this.solve(pruned);
    if (!assignments) this.rememberFailure(form ?? formOfState());
    return assignments;
  }

  private rememberFailure(form: string): void {
    this.rememberedCharacters += form.length;
    if (this.rememberedCharacters > MAX_REMEMBERED_CHARACTERS) {
      this.failed.clear();
      this.rememberedCharacters = form.length;
    }
    this.failed.add(form);
  }
}

const spare = ({ candidates, count }: Request): number => candidates.length - count;

/** Serves each request from its first candidates and never goes back. A failure proves nothing. */
function firstFit(state: State): Assignment[] | undefined {
  const left = [...state.left];
  const opened = new Set<number>();
  const chosenValues = new Map<number, number | undefined>();
  const assignments: Assignment[] = [];
  const current = (it: DeviceCandidate): DeviceCandidate =>
    opened.has(it.device) ? { ...it, consumesOnce: [] } : it;
  for (const { id, count, candidates, constraints } of state.requests) {
    const isUsable = (it: DeviceCandidate): boolean =>
      fitsIn(left, current(it)) &&
      constraints.every(
        (constraint, at) => (chosenValues.get(constraint) ?? it.values[at]) === it.values[at],
      );
    const preferred = constraints.length > 0 ? smallestGroup(candidates.filter(isUsable), count) : candidates;
    const goal = assignments.length + count;
    for (const candidate of preferred) {
      if (assignments.length === goal) break;
      if (!isUsable(candidate)) continue;
      consume(left, current(candidate));
      if (candidate.consumesOnce.length > 0) opened.add(candidate.device);
      for (const [at, constraint] of constraints.entries())
        chosenValues.set(constraint, candidate.values[at]);
      assignments.push({ request: id, device: candidate.device });
    }
    if (assignments.length < goal) return undefined;
  }
  return assignments;
}

/** The fewest candidates with equal values that are enough, so that large groups are kept for large requests. */
function smallestGroup(candidates: readonly DeviceCandidate[], count: number): DeviceCandidate[] {
  const groups = [...groupBy(candidates, ({ values }) => values.join()).values()];
  return groups.filter(({ length }) => length >= count).sort((a, b) => a.length - b.length)[0] ?? [];
}

/** The constraint with the fewest feasible values; of those, the one on most devices. */
function tightestConstraint({ requests }: State): { constraint: number; values: number[] } | undefined {
  const byConstraint = new Map<number, Request[]>();
  for (const request of requests) for (const it of request.constraints) append(byConstraint, it, request);
  const branches = [...byConstraint].map(([constraint, members]) => ({
    constraint,
    values: [...feasibleValues(constraint, members).keys()],
    devices: members.reduce((sum, { count }) => sum + count, 0),
  }));
  return branches.sort((a, b) => a.values.length - b.values.length || b.devices - a.devices)[0];
}

/** The request with the fewest candidates to spare; of those, the one that takes most of what is left. */
function tightestRequest({ requests, left }: State): Request | undefined {
  const share = ({ candidates }: Request): number =>
    (candidates[0]?.consumes ?? []).reduce(
      (sum, it) => sum + Number(it.amount) / Number(left[it.resource]),
      0,
    );
  return requests.toSorted((a, b) => spare(a) - spare(b) || share(b) - share(a))[0];
}
