import { readFile } from 'node:fs/promises';
import { statValue } from '#domain/admission';
import { readText } from './read-text.js';

const FREQUENT_MS = 100;
const RELAXED_MS = 500;
/** For a task without a limit, once it is no longer young. */
const MEASURING_MS = 2000;
/** Most tasks that misjudge their memory show it early. */
const EARLY_SAMPLES = 50;
const NEAR_SHARE = 0.8;
const MAX_SAMPLES_OVER = 3;
/** Sampling a tree takes at most about a tenth of the time. */
const PAUSE_PER_WORK = 10;
const LONGEST_PAUSE_MS = 5000;

function sumBytes(text: string | undefined, keys: string[]): number {
  return 1024 * keys.reduce((kib, key) => kib + (statValue(text, key) ?? 0), 0);
}

/** Memory that the kernel cannot drop. Mapped files do not count. */
async function treeBytes(pids: number[]): Promise<number> {
  const each = pids.map(async (pid) => {
    // Resident sizes count a page once for every forked process that shares it; proportional sizes split it.
    const rollup =
      pids.length > 1
        ? await readFile(`/proc/${pid}/smaps_rollup`, 'utf8').catch(() => undefined)
        : undefined;
    return rollup?.includes('Pss_Anon')
      ? sumBytes(rollup, ['Pss_Anon', 'Pss_Shmem', 'SwapPss'])
      : sumBytes(readText(`/proc/${pid}/status`), ['RssAnon', 'RssShmem', 'VmSwap']);
  });
  return (await Promise.all(each)).reduce((sum, bytes) => sum + bytes, 0);
}

/** Samples a process tree where no cgroup limits it. A task that ends before the first sample costs nothing. */
export class MemoryWatch {
  peakBytes = 0;
  private samples = 0;
  private samplesOver = 0;
  private timer: NodeJS.Timeout | undefined;

  constructor(
    private readonly tree: () => number[],
    /** 0 only measures. */
    private readonly limitBytes: number,
    private readonly exceeded: () => void,
  ) {
    this.timer = setTimeout(() => void this.sample(), FREQUENT_MS);
  }

  stop(): void {
    clearTimeout(this.timer);
    this.timer = undefined;
  }

  private async sample(): Promise<void> {
    const beganMs = performance.now();
    const bytes = await treeBytes(this.tree());
    if (!this.timer) return;
    const limitBytes = this.limitBytes || Infinity;
    this.peakBytes = Math.max(this.peakBytes, bytes);
    this.samplesOver = bytes > limitBytes ? this.samplesOver + 1 : 0;
    if (this.samplesOver >= MAX_SAMPLES_OVER) return this.exceeded();
    this.samples++;
    const workMs = this.samplesOver > 0 ? 0 : performance.now() - beganMs;
    const pauseMs = Math.max(this.intervalMs(bytes), Math.min(workMs * PAUSE_PER_WORK, LONGEST_PAUSE_MS));
    this.timer = setTimeout(() => void this.sample(), pauseMs);
  }

  private intervalMs(bytes: number): number {
    const early = this.samples < EARLY_SAMPLES;
    if (this.limitBytes === 0) return early ? RELAXED_MS : MEASURING_MS;
    return early || bytes > this.limitBytes * NEAR_SHARE ? FREQUENT_MS : RELAXED_MS;
  }
}
