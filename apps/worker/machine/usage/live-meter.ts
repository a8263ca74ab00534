import { setTimeout as sleep } from 'node:timers/promises';
import type { GpuReading, Reading } from '#contracts';
import { cpuMsBetween, type CpuTime } from './cpu-time.js';

const CPU_INTERVAL_MS = 500;
/** A figure that takes longer is left out, so that the others still reach the gateway in time. */
const FIGURE_WITHIN_MS = 2000;

export interface Gauges {
  cpuTime(): CpuTime | undefined;
  memoryBytes(): Promise<number | undefined>;
  gpu(): Promise<GpuReading | undefined> | undefined;
}

function unlessLate<T>(figure: Promise<T> | undefined): Promise<T | undefined> | undefined {
  return figure && Promise.race([figure, sleep(FIGURE_WITHIN_MS, undefined, { ref: false })]);
}

/** Reads what a running attempt uses, when somebody asks. All who ask meanwhile share that one reading. */
export class LiveMeter {
  private reading: Promise<Reading> | undefined;
  /** It can wait for a lock that the task holds, and each such read keeps one of Node's few threads. */
  private memory: Promise<number | undefined> | undefined;

  constructor(private readonly gauges: Gauges) {}

  read(): Promise<Reading> {
    return (this.reading ??= this.measure().finally(() => (this.reading = undefined)));
  }

  private async measure(): Promise<Reading> {
    const cpu = this.cpuMillis();
    this.memory ??= this.gauges.memoryBytes().finally(() => (this.memory = undefined));
    const figures = [cpu, unlessLate(this.memory), unlessLate(this.gauges.gpu())] as const;
    const [cpuMillis, memoryBytes, gpu] = await Promise.all(figures);
    return { cpuMillis, memoryBytes: memoryBytes && Math.round(memoryBytes), gpu };
  }

  private async cpuMillis(): Promise<number | undefined> {
    const [before, beganMs] = [this.gauges.cpuTime(), performance.now()];
    await sleep(CPU_INTERVAL_MS);
    const [after, endedMs] = [this.gauges.cpuTime(), performance.now()];
    return before && after && Math.round((1000 * cpuMsBetween(before, after)) / (endedMs - beganMs));
  }
}
