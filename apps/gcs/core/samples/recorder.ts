import type { Host } from '#runtime';
import type { Sample } from '../ports.js';
import type { Period, SampleArchive } from './archive.js';

/** What is lost with a leader that is killed, beside the sample that is open. */
const STORE_EVERY_MS = 4000;
const THIN_EVERY_MS = 30_000;
/** While the store fails. */
const MAX_UNSTORED = 60;
/** How far wall time may run ahead of elapsed time before that counts as a jump. */
const DRIFT_MS = 500;

/** Turns figures that are taken now and then into samples: each holds until the next is taken. */
export class Recorder {
  private open: { series: Sample['series']; fromMs: number; elapsedMs: number } | undefined;
  private unstored: Sample[] = [];
  private storedAtMs = -Infinity;
  private thinnedAtMs = -Infinity;

  constructor(
    private readonly archive: SampleArchive,
    private readonly host: Host,
  ) {}

  /** Never throws. Calls must not overlap. */
  async record(series: Sample['series']): Promise<void> {
    const { clock, log } = this.host;
    const [nowMs, elapsedMs] = [clock.now(), clock.elapsedMs()];
    this.unstored = this.unstoredAt(nowMs).slice(-MAX_UNSTORED);
    this.open = { series, fromMs: nowMs, elapsedMs };
    if (this.unstored.length === 0 || elapsedMs < this.storedAtMs + STORE_EVERY_MS) return;
    this.storedAtMs = elapsedMs;
    try {
      await this.archive.add(this.unstored, nowMs);
      this.unstored = [];
      if (elapsedMs < this.thinnedAtMs + THIN_EVERY_MS) return;
      this.thinnedAtMs = elapsedMs;
      await this.archive.thin(nowMs);
    } catch (err) {
      log.warn({ err }, 'cannot store samples');
    }
  }

  read(period: Period, series: string[], points: number): Promise<Sample[]> {
    const nowMs = this.host.clock.now();
    return this.archive.read(period, { series, points, unstored: this.unstoredAt(nowMs), nowMs });
  }

  /** With the open one, as if it ended now. The time that a clock skips, as when its machine sleeps, is in none. */
  private unstoredAt(nowMs: number): Sample[] {
    if (!this.open) return this.unstored;
    const { series, fromMs, elapsedMs } = this.open;
    const coveredMs = Math.min(nowMs - fromMs, Math.ceil(this.host.clock.elapsedMs() - elapsedMs) + DRIFT_MS);
    const last = { fromMs, untilMs: fromMs + coveredMs, coveredMs, series };
    // After a clock was set back, the later samples stand.
    const earlier = this.unstored.filter((sample) => sample.fromMs < fromMs);
    return coveredMs > 0 ? [...earlier, last] : earlier;
  }
}
