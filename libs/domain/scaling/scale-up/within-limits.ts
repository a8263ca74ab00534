/**
 * Takes the waiting work in the order of the line, and of each only as much as the limits over it leave.
 *
 * What is taken is assumed to be placed, which moves the line and uses up limits, as it does in the scheduler. But work
 * for which there is no node will not be placed, and must not use up the limit of the work behind it. Which work that
 * is shows only in a plan. So the plan can be made again, with each request counted no more often than it was served.
 */
import {
  type Account,
  type Amounts,
  amountsOf,
  type Assumed,
  type Cluster,
  type Excess,
  excessOf,
  isJob,
  isLimited,
  limitsOn,
  Line,
  needOfPending,
  type Pending,
  type Waiting,
} from '../../cluster/index.js';
import { Merge } from '../../scheduling/index.js';
import type { GpuChoice, GpuChoices } from './gpu-choices.js';
import type { ScalingContext } from './node-templates.js';
import type { Wanted } from './pending-classes.js';

/** Each turn in the line takes this part of what a job has had, so that arrays share a limit in few turns. */
const GROWTH_PER_TURN = 1 / 8;

/** The part of some pending work that a limit holds back. */
export interface OverLimit extends Pending {
  readonly excess: Excess;
  /** The limit is not reached yet, but will be by the work ahead. */
  readonly isAssumed: boolean;
}

export interface WithinLimits {
  /** In the order of the line. */
  readonly pending: readonly Wanted[];
  readonly overLimit: readonly OverLimit[];
}

export interface Backlog {
  readonly queues: ReadonlyMap<Account, readonly Pending[]>;
  /** Nodes whose work waits already. */
  readonly preempted: ReadonlySet<string>;
  readonly choices: GpuChoices;
}

/** Grants up to `count` of the nodes that are left for such work. */
export type Supply = (wanted: Wanted, count: number) => number;

type Part = Wanted & { count: number };

/** An owner's first work, while it is being taken. */
interface Head extends Waiting {
  readonly at: number;
  left: number;
  parts?: { readonly choice: GpuChoice; readonly wanted: Part }[];
}

function headOf(queue: readonly Pending[] | undefined, at: number): Head | undefined {
  const pending = queue?.[at];
  if (!pending) return undefined;
  const { owner, count } = pending;
  return { pending, sinceMs: isJob(owner) ? owner.submittedAtMs : owner.createdAtMs, at, left: count };
}

function timesAllowed(owner: Account, need: Amounts, assumed: Assumed): number {
  let times = Infinity;
  for (const { limit, held, needed } of limitsOn(owner, need, assumed, 'after-victims'))
    times = Math.min(times, Math.floor((limit - held) / needed));
  return Math.max(0, times);
}

/** Work that must move off these nodes would count twice. */
function assumeGone(line: Line, { nodes }: Cluster, preempted: ReadonlySet<string>): void {
  for (const name of preempted) {
    const { attempts = [], bundles = [] } = nodes.get(name) ?? {};
    for (const { group, demand, devices } of bundles)
      line.assume(group.account, amountsOf(demand, devices), -1);
    for (const { job, placed, bundle, released, queuedAhead, preempted: isLeaving } of attempts)
      if (!bundle && !released && !queuedAhead && !isLeaving)
        line.assume(job.account, amountsOf(placed.resources, placed.devices), -1);
  }
}

class Intake implements WithinLimits {
  readonly pending: Wanted[] = [];
  readonly overLimit: OverLimit[] = [];

  constructor(
    private readonly line: Line,
    private readonly backlog: Backlog,
    private readonly supply: Supply,
  ) {}

  /** One turn in the line. */
  take(head: Head): void {
    const { pending } = head;
    const { account } = pending.owner;
    const isAlone = this.backlog.queues.size === 1;
    if (isLimited(account)) {
      const turn = isAlone ? head.left : 1 + Math.floor((pending.count - head.left) * GROWTH_PER_TURN);
      return this.takeLimited(head, Math.min(turn, head.left));
    }
    this.pending.push(pending);
    head.left = 0;
    if (!isAlone) this.line.assume(account, needOfPending(pending), pending.count);
  }

  private takeLimited(head: Head, most: number): void {
    const { pending } = head;
    const { account } = pending.owner;
    const { assumed } = this.line;
    head.parts ??= this.backlog.choices
      .of(pending, assumed)
      .map((choice) => ({ choice, wanted: { ...pending, gpuModels: choice.models, count: 0 } }));
    const allowed = head.parts
      .map((part) => ({
        ...part,
        times: Math.min(head.left, timesAllowed(account, part.choice.need, assumed)),
      }))
      .filter(({ times }) => times > 0);
    for (const { choice, wanted, times } of allowed) {
      const count = this.supply(wanted, Math.min(most, times));
      if (count === 0) continue;
      this.line.assume(account, choice.need, count);
      return this.want(head, wanted, count);
    }
    // It is in the plan all the same, which tells why it gets no node.
    const [unserved] = allowed;
    if (unserved) this.want(head, unserved.wanted, unserved.times);
    const { need } = (unserved ?? head.parts[0])?.choice ?? {};
    if (need && head.left > 0) this.holdBack(head, need, unserved?.times ?? 0);
    head.left = 0;
  }

  private want(head: Head, wanted: Part, count: number): void {
    if (wanted.count === 0) this.pending.push(wanted);
    wanted.count += count;
    head.left -= count;
  }

  /** `uncounted` of its tasks are allowed, and were not assumed. */
  private holdBack({ pending, left }: Head, need: Amounts, uncounted: number): void {
    const { account } = pending.owner;
    const present = excessOf(account, need, undefined, 'after-victims');
    this.line.assume(account, need, uncounted);
    const excess = present ?? excessOf(account, need, this.line.assumed, 'after-victims');
    this.line.assume(account, need, -uncounted);
    if (excess) this.overLimit.push({ ...pending, count: left, excess, isAssumed: !present });
  }
}

export function withinLimits(
  { cluster, nowMs }: ScalingContext,
  backlog: Backlog,
  supply: Supply = (_, count) => count,
): WithinLimits {
  const line = new Line(cluster, nowMs);
  assumeGone(line, cluster, backlog.preempted);
  const intake = new Intake(line, backlog, supply);
  const merge = new Merge<Head>(line);
  for (const [account, queue] of backlog.queues) merge.put(account, headOf(queue, 0));
  for (let head = merge.first; head; head = merge.first) {
    const { account } = head.pending.owner;
    intake.take(head);
    merge.put(account, head.left > 0 ? head : headOf(backlog.queues.get(account), head.at + 1));
  }
  return intake;
}
