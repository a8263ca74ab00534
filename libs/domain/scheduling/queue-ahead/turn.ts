import {
  emptyNodeInfoOf,
  excessOf,
  gateOf,
  isPreemptible,
  type Job,
  type Line,
  needOfPending,
  type Node,
  PreemptionRules,
  withRoomOf,
} from '../../cluster/index.js';
import { failedFilter, type NodeInfo } from '../../fit/index.js';
import { type Entry, firstTaskOf } from '../queue/entry.js';
import { lineAt, type SchedulerState } from '../state.js';

/** Beside more kinds of waiting work than this, it would take too long to tell whose turn it is. */
const MAX_RIVALS = 2000;

function fits({ pending, requestClass }: Entry, node: NodeInfo, { nowMs }: Line): boolean {
  const terms = { endsAtMs: nowMs + pending.runMs, project: pending.owner.project };
  return requestClass.distinct.some((demand) => !failedFilter(node, demand, pending.request.purpose, terms));
}

/**
 * Whether the room that a job's task frees would go to the same job again. The job is judged as if that task had just
 * left. No other work that could use its room may then go before it, have the room reserved, or be allowed to preempt it.
 */
export class Turn {
  /** How many looks at waiting work and at nodes it has taken. */
  steps = 1;
  private readonly line: Line;
  private readonly before: Entry[] = [];
  private readonly preemptors: Entry[] = [];
  private readonly isAnywhere: boolean;

  constructor(
    private readonly state: SchedulerState,
    private readonly job: Job,
    private readonly entry: Entry,
    nowMs: number,
  ) {
    const { cluster, reservations } = state;
    const need = needOfPending(entry.pending);
    this.line = lineAt(state, nowMs, true);
    this.line.assume(job.account, need, -1);
    this.isAnywhere =
      gateOf(cluster, entry.pending) === undefined &&
      !reservations.excessOf(entry, need, this.line) &&
      this.findRivals();
  }

  /** `now` is the node as the plan leaves it, with so many of the job's tasks. */
  isOn(node: Node, now: NodeInfo, tasks: number): boolean {
    const { state, job, entry, line, before, preemptors } = this;
    if (!this.isAnywhere) return false;
    this.steps += 1 + before.length + preemptors.length;
    const [withoutOne, withoutAll] = [withRoomOf(now, job, 1), withRoomOf(now, job, tasks)];
    const unreserved = state.reservations.against(entry, line).unreserved?.(withoutOne) ?? withoutOne;
    if (!fits(entry, unreserved, line) || before.some((rival) => fits(rival, withoutAll, line))) return false;
    const emptied = preemptors.length > 0 && emptyNodeInfoOf(state.cluster.devices.unused(), node);
    return !emptied || !preemptors.some((rival) => fits(rival, emptied, line));
  }

  /** False if the turn is another's on every node. */
  private findRivals(): boolean {
    const { state, entry, line } = this;
    if (state.queue.stuck.size > MAX_RIVALS) return false;
    this.steps += state.queue.stuck.size;
    for (const { entries, requestClass, account } of state.queue.stuck) {
      const rival = entries.first;
      if (!rival || rival === entry || requestClass.group !== undefined) continue;
      const need = needOfPending(rival.pending);
      if (excessOf(account, need, line.assumed)) continue;
      if (this.mayPreempt(rival)) this.preemptors.push(rival);
      if (line.compare(rival, entry) > 0) continue;
      // It waits for what the job holds under a limit of both.
      if (excessOf(account, need)) return false;
      this.before.push(rival);
    }
    return true;
  }

  private mayPreempt(rival: Entry): boolean {
    const { cluster } = this.state;
    if (!isPreemptible(this.job) && cluster.shares.guaranteed.size === 0) return false;
    const { pending } = rival;
    const beneficiary = { pending, task: firstTaskOf(rival), need: needOfPending(pending) };
    const rules = new PreemptionRules(cluster, beneficiary, this.line.nowMs);
    return !!rules.ruleOver(this.job) && rules.mayReach(this.job);
  }
}
