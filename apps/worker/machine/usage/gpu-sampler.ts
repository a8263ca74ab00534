// Samples all of a node's GPUs at once, for as long as any attempt has one, and tells each attempt its part.
//
// A card that an attempt has to itself is the attempt's, whichever process uses it. Of a shared card or a MIG
// instance, nvidia-smi tells only each process's memory, and in a container often not even that. A figure that cannot
// be told apart is marked as the whole card's.
import type { GpuReading } from '#contracts';
import type { Cancel, Clock } from '#runtime';
import type { AssignedGpu } from '../../core/index.js';

const FIRST_MS = 1000;
const EVERY_MS = 5000;
/** A sample that is no older serves whoever asks. */
const FRESH_MS = 1000;

export interface GpuSample {
  /** By UUID. A figure that the card does not give is absent. */
  cards: Map<string, { utilizationPercent?: number; memoryBytes?: number }>;
  /** Under MIG, `uuid` is that of the instance's card. */
  processes: { pid: number; uuid: string; memoryBytes: number }[];
}

export interface GpuTool {
  /** Nothing if the tool fails or hangs. Never rejects. */
  sample(withProcesses: boolean): Promise<GpuSample | undefined>;
}

export interface GpuUser {
  gpus: AssignedGpu[];
  members(): number[];
  sampled(reading: GpuReading): void;
}

const isMig = ({ uuid }: AssignedGpu): boolean => uuid.startsWith('MIG-');
const isPartOfCard = (gpu: AssignedGpu): boolean => !!gpu.shared || isMig(gpu);

/** Unknown if any of them is. */
function sumOf(figures: (number | undefined)[]): number | undefined {
  const sum = figures.reduce<number>((total, figure) => total + (figure ?? NaN), 0);
  return Number.isNaN(sum) ? undefined : sum;
}

export function readingOf({ gpus, members }: Omit<GpuUser, 'sampled'>, sample: GpuSample): GpuReading {
  const [parts, wholes] = [gpus.filter(isPartOfCard), gpus.filter((gpu) => !isPartOfCard(gpu))];
  const memoryOf = ({ uuid }: AssignedGpu): number | undefined => sample.cards.get(uuid)?.memoryBytes;
  const pids = new Set(parts.length > 0 ? members() : []);
  const own = sample.processes.filter(
    ({ pid, uuid }) => pids.has(pid) && !wholes.some((gpu) => gpu.uuid === uuid),
  );
  // With no process listed, it may use nothing, or be known to the driver by another id.
  const ofParts = own.length > 0 ? own.map((process) => process.memoryBytes) : parts.map(memoryOf);
  const memoryBytes = sumOf([...wholes.map(memoryOf), ...ofParts]);
  const percentSum = sumOf(gpus.map(({ uuid }) => sample.cards.get(uuid)?.utilizationPercent));

  const wholeCard: GpuReading['wholeCard'] = [];
  if (parts.length > 0 && percentSum !== undefined) wholeCard.push('utilization');
  if (parts.length > 0 && memoryBytes !== undefined && own.length === 0) wholeCard.push('memory');
  return {
    utilizationPercent: percentSum && Math.round(percentSum / gpus.length),
    memoryBytes,
    wholeCard: wholeCard.length > 0 ? wholeCard : undefined,
  };
}

export class GpuSampler {
  private readonly users = new Set<GpuUser>();
  private latest: { atMs: number; readings: Map<GpuUser, GpuReading> } | undefined;
  private sampling: Promise<void> | undefined;
  private cancelTimer: Cancel | undefined;

  constructor(
    private readonly clock: Clock,
    private readonly tool: GpuTool,
  ) {}

  watch(user: GpuUser): Cancel {
    this.users.add(user);
    if (!this.cancelTimer) this.sampleAfter(FIRST_MS);
    return () => {
      this.users.delete(user);
      if (this.users.size > 0) return;
      this.cancelTimer?.();
      this.cancelTimer = this.latest = undefined;
    };
  }

  /** What a watched attempt uses now. */
  async read(user: GpuUser): Promise<GpuReading | undefined> {
    const { latest } = this;
    if (!latest?.readings.has(user) || this.clock.elapsedMs() - latest.atMs > FRESH_MS) await this.sample();
    return this.latest?.readings.get(user);
  }

  private sampleAfter(delayMs: number): void {
    this.cancelTimer = this.clock.after(delayMs, () => {
      this.sampleAfter(EVERY_MS);
      void this.sample();
    });
  }

  private sample(): Promise<void> {
    return (this.sampling ??= this.takeSample().finally(() => (this.sampling = undefined)));
  }

  private async takeSample(): Promise<void> {
    // One that starts meanwhile must not be given what its card's last holder used.
    const users = [...this.users];
    const sample = await this.tool.sample(users.some(({ gpus }) => gpus.some(isPartOfCard)));
    const readings = new Map<GpuUser, GpuReading>();
    for (const user of users.filter((each) => this.users.has(each))) {
      const reading = sample ? readingOf(user, sample) : {};
      readings.set(user, reading);
      user.sampled(reading);
    }
    this.latest = { atMs: this.clock.elapsedMs(), readings };
  }
}
