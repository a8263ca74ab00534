const REASONS = {
  'timed-out': 'timed out trying to allocate devices',
  'enough-nodes': 'stopped allocating devices: enough nodes were found',
  cancelled: 'stopped allocating devices: the job was cancelled',
  'out-of-steps': 'stopped allocating devices: the search used up its steps',
};
export type StopCause = keyof typeof REASONS;

export interface SearchLimits {
  /** The same problem always takes the same number of steps. A step is roughly a microsecond. */
  readonly maxSteps?: number;
  /** Steps that several calls share. Each subtracts its own, and stops once fewer than none are left. */
  readonly budget?: { stepsLeft: number };
  /** Asked at the start and about every thousand steps. The caller owns the clock. */
  readonly cause?: () => StopCause | undefined;
}

export class Stopped extends Error {
  constructor(readonly why: StopCause) {
    super(REASONS[why]);
  }
}

const STEPS_BETWEEN_POLLS = 1000;

/** Counts work, and throws `Stopped` when it is time to give up. */
export class StepCounter {
  private steps = 0;
  private nextPoll = 0;

  constructor(private readonly limits: SearchLimits) {
    this.add(0);
  }

  add(steps: number): void {
    const { maxSteps = Infinity, budget } = this.limits;
    this.steps += steps;
    if (budget) budget.stepsLeft -= steps;
    if (this.steps > maxSteps || (budget && budget.stepsLeft < 0)) throw new Stopped('out-of-steps');
    if (this.steps < this.nextPoll) return;
    this.nextPoll = this.steps + STEPS_BETWEEN_POLLS;
    const cause = this.limits.cause?.();
    if (cause) throw new Stopped(cause);
  }
}
