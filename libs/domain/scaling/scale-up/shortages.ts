// Which requests under a limit the earlier rounds of a plan found too few nodes for.
import { isLimited } from '../../cluster/index.js';
import { requestKeyOf, type Wanted } from './pending-classes.js';
import type { ScaleUpPlan } from './scale-up-plan.js';
import type { Supply } from './within-limits.js';

export class Shortages {
  /** By the key of a request: how many got nodes, where no more can. */
  private readonly most = new Map<string, number>();

  /** What the next round can count on. Undefined if it would launch nothing more than this one. */
  after(plan: ScaleUpPlan): Supply | undefined {
    const open = plan.tiers().flat();
    if (plan.overLimit.length === 0 || open.length === 0) return undefined;
    const served = new Map<string, number>();
    const short = new Set<string>();
    for (const [wanted, count] of plan.served()) {
      if (!isLimited(wanted.owner.account)) continue;
      const key = requestKeyOf(wanted);
      served.set(key, (served.get(key) ?? 0) + count);
      if (count < wanted.count && !this.most.has(key)) short.add(key);
    }
    if (short.size === 0) return undefined;
    for (const key of short) this.most.set(key, served.get(key) ?? 0);
    const suitsAType = (wanted: Wanted): boolean =>
      plan.classesOf([wanted]).every((each) => open.some(({ node }) => !plan.checker.refusal(node, each)));
    const left = new Map(this.most);
    return (wanted, count) => {
      const key = requestKeyOf(wanted);
      const supply = left.get(key) ?? (suitsAType(wanted) ? Infinity : (served.get(key) ?? 0));
      left.set(key, Math.max(0, supply - count));
      return Math.min(supply, count);
    };
  }
}
