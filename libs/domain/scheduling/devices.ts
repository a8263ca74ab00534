import type { Demand, DeviceGrant } from '#contracts';
import type { Cluster } from '../cluster/index.js';
import { allocate, type Allocation, type DeviceProblem, deviceProblem } from '../devices/allocator/index.js';
import type { DeviceState } from '../devices/index.js';
import type { Cause, DeviceChooser, NodeInfo } from '../fit/index.js';
import type { CloseReason } from './queue/entry.js';

/** About five milliseconds: what one node's search may take of the planner's own time. */
const QUICK_STEPS = 5000;
const MAX_REASONS = 3;
/** Searches that a what-if may leave unfinished before it stops asking. */
const MAX_UNFINISHED = 4;

export interface DeviceQuestion {
  /** Of the request class that asks. */
  readonly key: string;
  readonly node: string;
  readonly inventory: number;
  readonly problem: DeviceProblem;
  /** Asked only for an explanation, so it must start nothing. */
  readonly peek: boolean;
}

interface DeviceRefusal {
  readonly cause: Extract<Cause, 'devices' | 'device-error' | 'searching' | 'timed-out'>;
  /** Absent while the node can be neither ruled in nor out. */
  readonly reason?: string;
}

export type DeviceAnswer = DeviceGrant[] | DeviceRefusal;

/** Answers at once. What it leaves `searching` or `timed-out`, it has the planner retry later. */
export interface DeviceSolver {
  /** The questions that follow belong to one try of the class, or to one explanation. */
  begin(key: string): void;
  answer(question: DeviceQuestion): DeviceAnswer;
  /** One try of the class, across nodes, is over. */
  tried(key: string, placed: boolean): void;
  /** The class has no work left. */
  closed(key: string, reason: CloseReason): void;
  /** The devices of these nodes changed; without any, the device classes did. */
  changed(nodes?: ReadonlySet<string>): void;
}

export function answerOf(allocation: Allocation): DeviceAnswer {
  if (allocation.verdict === 'allocated') return allocation.grants;
  if (allocation.verdict === 'stopped')
    return { cause: allocation.cause === 'timed-out' ? 'timed-out' : 'searching' };
  return { cause: allocation.verdict === 'error' ? 'device-error' : 'devices', reason: allocation.reason };
}

/** `searching` when the answer takes longer than the planner can wait. */
export function quickAnswer(problem: DeviceProblem): DeviceAnswer {
  return answerOf(allocate(problem, { maxSteps: QUICK_STEPS }));
}

/** For a planner that nothing waits on: it searches on the spot, and gives up after so many steps. */
export function immediateSolver(maxSteps = QUICK_STEPS): DeviceSolver {
  const ignore = (): void => undefined;
  const answer = ({ problem }: DeviceQuestion): DeviceAnswer => answerOf(allocate(problem, { maxSteps }));
  return { answer, begin: ignore, tried: ignore, closed: ignore, changed: ignore };
}

type Refusals = WeakMap<Demand, WeakMap<NodeInfo, DeviceRefusal>>;

/** Chooses devices for one try. What it takes, it takes in the device state, so the caller must release it all. */
export class DeviceSearch implements DeviceChooser {
  /** How many times a node could not be ruled in or out. */
  unsettled = 0;
  timedOut = false;
  readonly reasons = new Set<string>();

  constructor(
    private readonly devices: DeviceState,
    private readonly classes: Cluster['deviceClasses'],
    private readonly answer: (problem: DeviceProblem, node: NodeInfo) => DeviceAnswer,
    private readonly refusals?: Refusals,
  ) {}

  get unsure(): boolean {
    return this.unsettled > 0;
  }

  choose(node: NodeInfo, demand: Demand, preferGpus: readonly number[]): DeviceGrant[] | Cause {
    const { devices, classes, refusals } = this;
    const known = refusals?.get(demand)?.get(node);
    const answer =
      known ??
      this.answer(deviceProblem(devices, classes, node, demand, { preferGpus, within: node.within }), node);
    if (Array.isArray(answer)) return answer;
    if (answer.reason === undefined) this.unsettled++;
    else if (!known) refusals?.set(demand, (refusals.get(demand) ?? new WeakMap()).set(node, answer));
    if (answer.reason && this.reasons.size < MAX_REASONS) this.reasons.add(answer.reason);
    this.timedOut ||= answer.cause === 'timed-out';
    return answer.cause;
  }

  take(grants: readonly DeviceGrant[]): void {
    this.devices.take(grants);
  }

  release(grants: readonly DeviceGrant[]): void {
    this.devices.release(grants);
  }
}

/** For a state of the cluster that is only imagined, which deserves no long search. */
export function boundedSearch({ deviceClasses }: Cluster, devices: DeviceState): DeviceSearch {
  let unfinished = 0;
  return new DeviceSearch(devices, deviceClasses, (problem) => {
    if (unfinished >= MAX_UNFINISHED) return { cause: 'searching' };
    const answer = quickAnswer(problem);
    if (!Array.isArray(answer) && answer.cause === 'searching') unfinished++;
    return answer;
  });
}

/** Starts searches on the present devices, and remembers which nodes had none for which demands. */
export class DeviceCache {
  private refusals: Refusals = new WeakMap();

  constructor(
    private readonly cluster: Cluster,
    readonly solver: DeviceSolver,
  ) {}

  catalogChanged(): void {
    this.refusals = new WeakMap();
  }

  /** With shared devices, work elsewhere changes what a node can give, so nothing is remembered. */
  search(key: string, peek = false): DeviceSearch {
    const { devices, deviceClasses } = this.cluster;
    if (peek) this.solver.begin(key);
    return new DeviceSearch(
      devices,
      deviceClasses,
      (problem, { name, inventory = 0 }) => this.solver.answer({ key, peek, node: name, inventory, problem }),
      devices.hasShared ? undefined : this.refusals,
    );
  }
}
