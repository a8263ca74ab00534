export type Cancel = () => void;

/** Time as service logic sees it, so that a simulation can supply its own. */
export interface Clock {
  /** Wall time, for what is recorded. It may jump. */
  now(): number;
  /** For measuring how long something took. It never goes back. */
  elapsedMs(): number;
  /** With a delay of 0, runs as soon as the I/O that is already waiting has been handled. */
  after(delayMs: number, run: () => void): Cancel;
}

const LONGEST_TIMER_MS = 2 ** 31 - 1;

export const systemClock: Clock = {
  now: () => Date.now(),
  elapsedMs: () => performance.now(),
  after(delayMs, run) {
    if (delayMs <= 0) {
      const immediate = setImmediate(run);
      return () => clearImmediate(immediate);
    }
    // Node fires a longer timer at once, so long delays go in stages.
    let timer: NodeJS.Timeout;
    const arm = (leftMs: number): void => {
      timer = setTimeout(
        leftMs > LONGEST_TIMER_MS ? () => arm(leftMs - LONGEST_TIMER_MS) : run,
        Math.min(leftMs, LONGEST_TIMER_MS),
      );
    };
    arm(delayMs);
    return () => clearTimeout(timer);
  },
};

export function sleep(clock: Clock, delayMs: number): Promise<void> {
  return new Promise((resolve) => clock.after(delayMs, resolve));
}

/** Runs `step` again and again, `pauseMs` after each run has settled. It must not throw. */
export function repeat(clock: Clock, pauseMs: number, step: () => void | Promise<void>): Cancel {
  let stopped = false;
  const run = async (): Promise<void> => {
    await step();
    if (!stopped) cancel = clock.after(pauseMs, () => void run());
  };
  let cancel = clock.after(pauseMs, () => void run());
  return () => {
    stopped = true;
    cancel();
  };
}

const JUMP_MS = 500;

/** Notices when wall time jumps, by comparing it with elapsed time. */
export class SteadyClock {
  private since = { nowMs: 0, offsetMs: Infinity };

  constructor(private readonly clock: Clock) {
    this.steadySinceMs();
  }

  /** The wall time from which it is known to have run evenly. */
  steadySinceMs(): number {
    const nowMs = this.clock.now();
    const offsetMs = nowMs - this.clock.elapsedMs();
    if (Math.abs(offsetMs - this.since.offsetMs) > JUMP_MS) this.since = { nowMs, offsetMs };
    return this.since.nowMs;
  }
}

/** What a loop sleeps on between rounds, when others may need it sooner. */
export class Alarm {
  private dueAtMs = Infinity;
  private cancel: Cancel | undefined;
  private wake: (() => void) | undefined;

  constructor(private readonly clock: Clock) {}

  /** Sleeps this long, or less if it is or was asked to ring sooner. */
  sleep(longestMs: number): Promise<void> {
    const leftMs = Math.min(longestMs, this.dueAtMs - this.clock.elapsedMs());
    this.dueAtMs = Infinity;
    return new Promise((resolve) => {
      this.wake = resolve;
      this.ringWithin(leftMs);
    });
  }

  ringWithin(delayMs: number): void {
    const dueAtMs = this.clock.elapsedMs() + delayMs;
    if (dueAtMs >= this.dueAtMs) return;
    this.dueAtMs = dueAtMs;
    this.cancel?.();
    if (!this.wake) return;
    if (delayMs <= 0) this.ring();
    else this.cancel = this.clock.after(delayMs, () => this.ring());
  }

  private ring(): void {
    this.wake?.();
    this.wake = undefined;
    this.cancel = undefined;
    this.dueAtMs = Infinity;
  }
}
