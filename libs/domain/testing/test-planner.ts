import type { Rules, WaitExplanation } from '#contracts';
import { restoreCluster, snapshotOf } from '../cluster/index.js';
import { immediateSolver, inOneGo, Planner, type PlannerOptions } from '../scheduling/index.js';
import { TestLedger } from './test-ledger.js';

const MAX_PLANS = 1000;

/** For tests: a planner beside a ledger. It throws if a proposal is refused, or the planner does not come to rest. */
export class TestPlanner extends TestLedger {
  planner: Planner;
  nextAtMs = Infinity;

  constructor(
    private readonly options: Partial<PlannerOptions> = {},
    rules: Partial<Rules> = {},
  ) {
    super(rules);
    this.planner = this.restartPlanner();
  }

  /** A new planner, which knows only a snapshot. */
  restartPlanner(): Planner {
    this.planner = new Planner(immediateSolver(), this.options);
    this.planner.reset(restoreCluster(snapshotOf(this.cluster)), this.nowMs);
    this.unread.length = 0;
    return this.planner;
  }

  /** Lets the time pass, and plans until nothing more is proposed. Gives the number of proposals. */
  run(afterMs = 0): number {
    this.nowMs += afterMs;
    this.planner.apply(this.unread.splice(0));
    let proposed = 0;
    for (let plans = 0; plans < MAX_PLANS; plans++) {
      const plan = this.planner.plan(this.nowMs);
      this.nextAtMs = plan.nextAtMs;
      if (plan.proposals.length === 0 && plan.nextAtMs > this.nowMs) return proposed;
      proposed += plan.proposals.length;
      const [refusal] = this.proposeAll(plan.proposals);
      if (refusal) throw new Error(`${refusal.code}: ${JSON.stringify(plan.proposals[refusal.index])}`);
      this.planner.apply(this.unread.splice(0));
      plan.settle([], this.nowMs);
    }
    throw new Error('the planner does not come to rest');
  }

  why(name: string, projects?: string[]): WaitExplanation {
    this.planner.apply(this.unread.splice(0));
    const kind = this.cluster.groups.has(name) ? 'group' : 'job';
    return inOneGo(this.planner.explain({ kind, name, projects }, this.nowMs));
  }

  waitReasons(jobs: readonly string[]): Record<string, string> {
    return inOneGo(this.planner.waitReasons(jobs, this.nowMs));
  }
}
