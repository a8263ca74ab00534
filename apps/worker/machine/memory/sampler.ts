const FIRST_MS = 50;
const FREQUENT_MS = 100;
const RELAXED_MS = 500;
/** For a task without a limit, once it is no longer young. */
const MEASURING_MS = 2000;
/** For a task so far over its limit that the machine is at risk. */
const URGENT_MS = 10;
const URGENT_SHARE = 2;
const NEAR_SHARE = 0.8;
/** Most tasks that misjudge their memory show it early. */
const EARLY_SAMPLES = 50;
const FIRST_SECOND_SAMPLES = 10;
/** It takes as many to kill a task as to know its peak: fewer show little more than its start. */
const CONCLUSIVE_SAMPLES = 3;
/** Sampling a task takes at most about a tenth of the time. */
const PAUSE_PER_WORK = 10;
const LONGEST_PAUSE_MS = 5000;

/** Measures the memory that a task needs: all that it has and that the kernel cannot drop. */
export interface MemoryGauge {
  /** Undefined if nothing of the task is left. Up to `roughBelowBytes`, the answer may be too high. */
  read(roughBelowBytes: number): Promise<number | undefined>;
}

/** Takes the samples from which come both a task's peak and its kill. */
export class MemorySampler {
  private highestBytes = 0;
  private samples = 0;
  private samplesOver = 0;
  private timer: NodeJS.Timeout | undefined;

  constructor(
    private readonly gauge: MemoryGauge,
    /** 0 only measures. */
    private readonly limitBytes: number,
    private readonly exceeded: () => void,
  ) {
    this.sampleAfter(FIRST_MS);
  }

  /** Undefined for a task that was too short to tell. */
  get peakBytes(): number | undefined {
    return this.samples >= CONCLUSIVE_SAMPLES ? this.highestBytes : undefined;
  }

  stop(): void {
    clearTimeout(this.timer);
    this.timer = undefined;
  }

  private sampleAfter(pauseMs: number): void {
    this.timer = setTimeout(() => void this.sample(), pauseMs).unref();
  }

  private async sample(): Promise<void> {
    const beganMs = performance.now();
    const limitBytes = this.limitBytes || Infinity;
    const bytes = await this.gauge.read(Math.min(this.highestBytes, limitBytes));
    if (!this.timer) return;
    if (bytes === undefined) return this.sampleAfter(FREQUENT_MS);
    this.samples++;
    this.highestBytes = Math.max(this.highestBytes, bytes);
    this.samplesOver = bytes > limitBytes ? this.samplesOver + 1 : 0;
    if (this.samplesOver >= CONCLUSIVE_SAMPLES) return this.exceeded();
    const mayRest = this.samplesOver === 0 && this.samples >= CONCLUSIVE_SAMPLES;
    const workMs = mayRest ? performance.now() - beganMs : 0;
    this.sampleAfter(Math.max(this.intervalMs(bytes), Math.min(workMs * PAUSE_PER_WORK, LONGEST_PAUSE_MS)));
  }

  private intervalMs(bytes: number): number {
    const early = this.samples < EARLY_SAMPLES;
    if (this.limitBytes === 0) {
      if (this.samples < FIRST_SECOND_SAMPLES) return FREQUENT_MS;
      return early ? RELAXED_MS : MEASURING_MS;
    }
    if (bytes > this.limitBytes * URGENT_SHARE) return URGENT_MS;
    return early || bytes > this.limitBytes * NEAR_SHARE ? FREQUENT_MS : RELAXED_MS;
  }
}
