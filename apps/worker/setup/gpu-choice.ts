import { BerthError, type DiscoveredGpu } from '#contracts';
import type { Log } from '#runtime';
import type { WorkerOptions } from './options.js';

const INDEX = /^\d{1,6}$/;
const UUID = /^(GPU|MIG)-[\w/-]{1,60}$/;
/** The usual ways to hide every GPU. The last is Slurm's. */
const NONE = ['', '-1', 'NoDevFiles'];

/** Says why an entry cannot be used, if it cannot. */
type EntryCheck = (entry: string) => string | undefined;

export function namedBy(entry: string, gpus: readonly DiscoveredGpu[]): DiscoveredGpu[] {
  return gpus.filter(({ index, uuid }) =>
    INDEX.test(entry) ? index === Number(entry) : uuid.toLowerCase().startsWith(entry.toLowerCase()),
  );
}

/** Which of the machine's GPUs are this worker's: those of `--gpu-devices`, or else of its CUDA_VISIBLE_DEVICES. */
export class GpuChoice {
  private readonly isFlag: boolean;
  private readonly typed: string[] | undefined;
  private readonly warned = new Set<string>();

  constructor(
    flag: WorkerOptions['gpuDevices'],
    private readonly env: NodeJS.ProcessEnv,
    private readonly log: Log,
  ) {
    this.isFlag = flag !== undefined;
    this.typed = (flag ?? env.CUDA_VISIBLE_DEVICES)?.split(',').map((entry) => entry.trim());
  }

  /**
   * Indexes and UUIDs, or nothing when no choice was made. An entry that cannot be used is an error in the flag; in
   * the variable it ends the list, as it does for CUDA.
   */
  entries(check: EntryCheck = () => undefined): string[] | undefined {
    if (!this.typed) return undefined;
    const entries: string[] = [];
    for (const typed of this.typed) {
      const entry = INDEX.test(typed) ? String(Number(typed)) : typed;
      let problem =
        INDEX.test(entry) || UUID.test(entry) ? check(entry) : 'is not an index or a GPU- or MIG- UUID';
      if (entries.includes(entry)) problem = 'is given twice';
      if (problem) {
        if (this.isFlag) throw new BerthError('invalid', `--gpu-devices: "${typed}" ${problem}`);
        if (!NONE.includes(entry)) this.warn(`"${typed}" ${problem}; it and later entries are ignored`);
        break;
      }
      entries.push(entry);
    }
    return entries;
  }

  /** Unless told otherwise CUDA counts the fastest card first, and only CUDA knows which of two models that is. */
  checkOrder(cards: readonly DiscoveredGpu[]): void {
    const order = this.env.CUDA_DEVICE_ORDER;
    const indexes = this.typed?.filter((entry) => INDEX.test(entry)).length ?? 0;
    if (this.isFlag || order === 'PCI_BUS_ID' || indexes === 0 || indexes >= cards.length) return;
    if (new Set(cards.map(({ model }) => model)).size < 2) return;
    const remedy = 'use UUIDs, --gpu-devices or CUDA_DEVICE_ORDER=PCI_BUS_ID';
    if (order === 'FASTEST_FIRST')
      throw new BerthError(
        'invalid',
        `CUDA_VISIBLE_DEVICES: under CUDA_DEVICE_ORDER=${order}, only CUDA can tell which of these unlike cards an index means; ${remedy}`,
      );
    this.warn(
      `its indexes are read as nvidia-smi's, though CUDA may count these unlike cards otherwise; ${remedy}`,
    );
  }

  private warn(message: string): void {
    if (!this.warned.has(message)) this.log.warn({}, `CUDA_VISIBLE_DEVICES: ${message}`);
    this.warned.add(message);
  }
}
