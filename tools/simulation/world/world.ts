import type { Cancel } from '#runtime';
import { Random } from './random.js';

/** The wall time at which every simulation begins. */
export const START_MS = Date.UTC(2030, 0, 1);
const STEPS_PER_INSTANT = 200_000;

/** How likely each mishap is, for one message or call. */
export interface Weather {
  lost: number;
  repeated: number;
  slow: number;
  storeFails: number;
  providerFails: number;
}

export const CALM: Weather = { lost: 0, repeated: 0, slow: 0, storeFails: 0, providerFails: 0 };

/** `sending` and `receiving` are one direction each of `sockets`. */
export type Medium = 'bus' | 'store' | 'sockets' | 'sending' | 'receiving';

/** Node runs a tick that was asked for in a microtask only once no microtask is left. */
function settled(): Promise<void> {
  return new Promise((resolve) => process.nextTick(resolve));
}

/** Virtual time. One step runs, with every promise that it resolves, before the next begins. */
export class World {
  nowMs = 0;
  weather = CALM;
  /** The first broken promise. It ends the run. */
  failure: string | undefined;
  readonly random: Random;
  private readonly due = new Map<number, { run: (() => void) | undefined }[]>();
  private readonly partitions = new Map<string, number>();

  constructor(
    seed: number,
    readonly trace?: (line: string) => void,
  ) {
    this.random = new Random(seed);
  }

  after(delayMs: number, run: () => void): Cancel {
    const atMs = this.nowMs + Math.max(0, Math.ceil(delayMs));
    const step: { run: (() => void) | undefined } = { run };
    const steps = this.due.get(atMs) ?? [];
    steps.push(step);
    this.due.set(atMs, steps);
    return () => {
      step.run = undefined;
    };
  }

  /** Of one hop. */
  latencyMs(): number {
    const { random } = this;
    return random.between(0, random.chance(this.weather.slow) ? random.pick([50, 400, 3000]) : 4);
  }

  partition(address: string, medium: Medium, forMs: number): void {
    this.partitions.set(`${address} ${medium}`, this.nowMs + Math.max(forMs, this.cutOffMs(address, medium)));
  }

  /** How much longer the address is out of reach. */
  cutOffMs(address: string, medium: Medium): number {
    if (this.partitions.size === 0) return 0;
    const key = `${address} ${medium}`;
    const leftMs = (this.partitions.get(key) ?? Infinity) - this.nowMs;
    if (leftMs <= 0) this.partitions.delete(key);
    return leftMs > 0 && leftMs < Infinity ? leftMs : 0;
  }

  note(who: string, what: string): void {
    this.trace?.(`${(this.nowMs / 1000).toFixed(3).padStart(8)} ${who}: ${what}`);
  }

  fail(message: string): void {
    this.failure ??= `at ${this.nowMs} ms: ${message}`;
  }

  /** Throws the failure, if there is one. */
  async runFor(durationMs: number): Promise<void> {
    await Promise.resolve().then(settled);
    for (const endMs = this.nowMs + durationMs; !this.failure; this.nowMs++) {
      const steps = this.due.get(this.nowMs);
      if (steps) {
        for (const { run } of steps) {
          if (!run) continue;
          this.attempt(run);
          await settled();
          if (steps.length > STEPS_PER_INSTANT) this.fail('something loops without letting time pass');
          if (this.failure) throw new Error(this.failure);
        }
        this.due.delete(this.nowMs);
      }
      if (this.nowMs >= endMs) return;
    }
    throw new Error(this.failure);
  }

  /** Runs until the promise settles. */
  async finish<T>(promise: Promise<T>, limitMs = 60_000): Promise<T> {
    let done = false;
    void Promise.allSettled([promise]).then(() => {
      done = true;
    });
    for (const endMs = this.nowMs + limitMs; !done; await this.runFor(10))
      if (this.nowMs > endMs) this.fail(`no answer came within ${limitMs} ms`);
    return promise;
  }

  private attempt(run: () => void): void {
    try {
      run();
    } catch (error) {
      this.fail(`an exception escaped: ${(error as Error).stack}`);
    }
  }
}
