import { Experience, planScaling, type Plan, type Situation } from '#domain/scaling';
import type { Clock } from '#runtime';

/** A plan blocks the process, and must stay well within the lease. */
const LONGEST_PLAN_MS = 500;
const FIRST_HORIZON = 30_000;
const LEAST_HORIZON = 3000;

/** Makes plans, over as much of the queue as this machine can plan quickly. It outlasts a term. */
export class Planner {
  readonly experience = new Experience();
  private jobs = FIRST_HORIZON;
  private turn = 0;

  constructor(private readonly clock: Clock) {}

  takesAll({ cluster }: Situation): boolean {
    return cluster.jobs.size <= this.jobs;
  }

  plan(situation: Situation): Plan {
    const startMs = this.clock.elapsedMs();
    const plan = planScaling(situation, { jobs: this.jobs, turn: this.turn++ });
    const tookMs = this.clock.elapsedMs() - startMs;
    if (tookMs > LONGEST_PLAN_MS) this.jobs = Math.max(LEAST_HORIZON, this.jobs / 2);
    else if (tookMs < LONGEST_PLAN_MS / 2 && !this.takesAll(situation)) this.jobs *= 2;
    return plan;
  }
}
