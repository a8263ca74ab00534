import { MAX_DEVICES_PER_CLAIM } from '#contracts';
import { AllocationError, type PrioritizedList, type Subrequest } from './requests.js';
import { type Assignment, leastPerDevice, Numbering, type Request, type State } from './search/model.js';
import { Search } from './search/search.js';
import type { StepCounter } from './limits.js';

const MAX_REMEMBERED_FAILURES = 100_000;

interface Solution {
  /** For each request, the subrequest that was chosen. */
  readonly chosen: readonly Subrequest[];
  readonly assignments: readonly Assignment[];
}

/** A request that can be met whenever any of the subrequests can. */
function relax({ subrequests }: PrioritizedList, id: number): Request {
  const all = subrequests.map(({ request }) => request);
  const [first] = all;
  if (first && all.length === 1) return first;
  const viable = all.filter(({ count, candidates }) => candidates.length >= count);
  const constraints = (first?.constraints ?? []).filter((it) =>
    all.every((one) => one.constraints.includes(it)),
  );
  const candidates = viable.flatMap((request) =>
    request.candidates.map((candidate) => ({
      ...candidate,
      values: constraints.map((it) => candidate.values[request.constraints.indexOf(it)] ?? 0),
    })),
  );
  const count = viable.length > 0 ? Math.min(...viable.map((it) => it.count)) : 1;
  return { id, count, candidates: leastPerDevice(candidates), constraints };
}

const mayThrow = ({ subrequests }: PrioritizedList): boolean =>
  subrequests.some(({ selectorFailure, leadingDevices }) => selectorFailure ?? leadingDevices);

/**
 * Picks a subrequest for each request: the best for the first request that leaves any solution, then for the
 * second, and so on. Later requests take part in relaxed form, so a choice that cannot succeed is seen at once.
 */
export class SubrequestSearch {
  private readonly search: Search;
  private readonly relaxed: readonly Request[];
  private readonly failed = new Set<string>();
  private readonly forms = new Numbering<string>();
  private readonly formNumbers = new WeakMap<Request, number>();

  constructor(
    private readonly lists: readonly PrioritizedList[],
    private readonly left: State['left'],
    private readonly steps: StepCounter,
  ) {
    this.search = new Search(steps);
    this.relaxed = lists.map(relax);
  }

  solve(requests: readonly Request[]): Assignment[] | undefined {
    return this.search.solve({ requests, left: this.left });
  }

  /** The best solution that begins with these subrequests. */
  best(prefix: readonly Subrequest[] = []): Solution | undefined {
    const chosen = [...prefix];
    for (const list of this.lists.slice(prefix.length)) {
      if (list.subrequests.length > 1 || mayThrow(list)) break;
      chosen.push(...list.subrequests);
    }
    // Looking past a request that may throw would hide its error behind a later shortage.
    const end = this.lists.findIndex((list, at) => at >= chosen.length && mayThrow(list));
    const later = this.relaxed.slice(chosen.length, end < 0 ? undefined : end);
    const requests = [...chosen.map(({ request }) => request), ...later];
    const devices = this.devicesByClaim(requests);
    if (Math.max(...devices.values()) > MAX_DEVICES_PER_CLAIM) return undefined;
    const next = this.lists[chosen.length];
    if (!next) {
      const assignments = this.solve(requests);
      return assignments && { chosen, assignments };
    }
    // Which of several like requests took which subrequest makes no difference to those that follow.
    const key = `${chosen.map(({ request }) => this.formOf(request)).sort()} ${devices.get(next.claim) ?? 0}`;
    if (this.failed.has(key)) return undefined;
    if (this.solve(requests))
      for (const subrequest of next.subrequests) {
        const solution = this.bestWith(chosen, subrequest);
        if (solution) return solution;
      }
    if (this.failed.size < MAX_REMEMBERED_FAILURES) this.failed.add(key);
    return undefined;
  }

  /** Kubernetes looks at devices in order and stops at the first error, so errors count only where it would. */
  private bestWith(chosen: readonly Subrequest[], next: Subrequest): Solution | undefined {
    const { request, selectorFailure: failure, leadingDevices: leading, label } = next;
    const fits = (last: Request): boolean =>
      this.solve([...chosen.map((it) => it.request), last]) !== undefined;
    if (leading && fits(leading.unconstrained) && !fits(leading.constrained))
      throw new AllocationError(`${label} asks for all devices, and they break a constraint of the claim`);
    if (!failure || !fits({ ...request, count: 1, candidates: failure.candidates, constraints: [] }))
      return this.best([...chosen, next]);
    const beforeFailure = request.candidates.filter(
      ({ device }) => device < (failure.candidates[0]?.device ?? 0),
    );
    const solution = this.best([...chosen, { ...next, request: { ...request, candidates: beforeFailure } }]);
    if (solution) return solution;
    throw new AllocationError(failure.message);
  }

  private devicesByClaim(requests: readonly Request[]): Map<number | undefined, number> {
    const devices = new Map<number | undefined, number>();
    for (const { id, count } of requests) {
      const claim = this.lists[id]?.claim;
      if (claim !== undefined) devices.set(claim, (devices.get(claim) ?? 0) + count);
    }
    return devices;
  }

  /** Equal for requests that ask for the same. */
  private formOf(request: Request): number {
    let number = this.formNumbers.get(request);
    if (number === undefined) {
      this.steps.add(request.candidates.length);
      const candidates = request.candidates.map(
        ({ device, consumes }) => `${device}(${consumes.map((it) => [it.resource, it.amount])})`,
      );
      number = this.forms.of(`${request.count} ${request.constraints} ${candidates}`);
      this.formNumbers.set(request, number);
    }
    return number;
  }
}
