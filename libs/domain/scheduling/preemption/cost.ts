// Which victims are cheaper.
import {
  type Account,
  type Assumed,
  type Cluster,
  committedOf,
  dominantShare,
  partingOf,
  pathOf,
} from '../../cluster/index.js';

/** Its fields are compared in this order. */
export interface Cost {
  /** Tasks that are not preemptible. */
  readonly firmTasks: number;
  /** Tasks that free nothing under the limit that stops the beneficiary. For one victim, its account tells. */
  readonly tasksOffLimit?: number;
  readonly tasks: number;
  readonly urgency: number;
  /** Priority says nothing across projects, so the one that holds most for its weight loses first. */
  readonly account: Account | undefined;
  readonly priority: number;
  /** A share of the cluster, times how long it has been held. */
  readonly workLost: number;
}

export const NO_COST: Cost = {
  firmTasks: 0,
  tasksOffLimit: 0,
  tasks: 0,
  urgency: 0,
  account: undefined,
  priority: -Number.MAX_VALUE,
  workLost: 0,
};

interface Priced {
  readonly cost: Cost;
}

/** Costs as one beneficiary sees them. */
export class Costs {
  private readonly shares = new Map<Account, number>();

  /** `limited` is the account whose limit stops the beneficiary. */
  constructor(
    private readonly cluster: Cluster,
    private readonly beneficiary: Account,
    private readonly assumed: Assumed,
    private readonly limited: Account | undefined,
  ) {}

  /** Negative when `a` is cheaper. */
  readonly compare = ({ cost: a }: Priced, { cost: b }: Priced): number =>
    a.firmTasks - b.firmTasks ||
    this.offLimit(a) - this.offLimit(b) ||
    a.tasks - b.tasks ||
    a.urgency - b.urgency ||
    this.shareOf(b.account) - this.shareOf(a.account) ||
    a.priority - b.priority ||
    a.workLost - b.workLost;

  sum(parts: readonly Priced[]): Cost {
    return parts.reduce<Cost>(
      (sum, { cost }) => ({
        firmTasks: sum.firmTasks + cost.firmTasks,
        tasksOffLimit: (sum.tasksOffLimit ?? 0) + this.offLimit(cost),
        tasks: sum.tasks + cost.tasks,
        urgency: Math.max(sum.urgency, cost.urgency),
        account: this.shareOf(cost.account) < this.shareOf(sum.account) ? cost.account : sum.account,
        priority: Math.max(sum.priority, cost.priority),
        workLost: sum.workLost + cost.workLost,
      }),
      NO_COST,
    );
  }

  /** What the account's side holds for its weight. The beneficiary's own project loses last. */
  shareOf(account: Account | undefined): number {
    if (!account) return Number.MAX_VALUE;
    if (account.parent === this.beneficiary.parent) return 0;
    const known = this.shares.get(account);
    if (known !== undefined) return known;
    const [, side] = partingOf(this.beneficiary, account);
    const held = dominantShare(this.cluster.shares, (resource) => committedOf(side, resource, this.assumed));
    const share = held / Math.max(side.weight, Number.EPSILON);
    this.shares.set(account, share);
    return share;
  }

  /** Victims have been chosen, so their sides hold less. */
  forgetShares(): void {
    this.shares.clear();
  }

  private offLimit({ tasksOffLimit, tasks, account }: Cost): number {
    if (!this.limited || !account) return 0;
    return tasksOffLimit ?? (pathOf(account).includes(this.limited) ? 0 : tasks);
  }
}
