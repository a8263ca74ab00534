import { LRUCache } from 'lru-cache';
import { AMOUNT_ONE, amountOf, type DeviceSpec, GPU_DRIVER, type GpuRequest } from '#contracts';

const GIB = 2 ** 30;
/** A MIG instance's model is its card's and then its profile, as in `NVIDIA A100-SXM4-40GB MIG 1g.5gb`. */
const MIG_MARK = ' MIG ';
// Marked pure so that the dashboard, which never matches a model, bundles no cache library.
const wordsByModel = /* @__PURE__ */ new LRUCache<string, string[]>({ max: 1000 });

export interface GpuAttributes {
  readonly index: number;
  readonly model: string;
  readonly memoryBytes?: number | undefined;
}

export function gpuAttributes(
  driver: string,
  { attributes, capacity }: DeviceSpec,
): GpuAttributes | undefined {
  const index = attributes?.index?.int;
  if (driver !== GPU_DRIVER || typeof index !== 'number' || index < 0) return undefined;
  const memoryBytes = capacity?.memory && Number(amountOf(capacity.memory.value) / AMOUNT_ONE);
  return { index, model: attributes?.model?.string ?? '', memoryBytes };
}

function wordsOf(model: string): string[] {
  let words = wordsByModel.get(model);
  if (!words) {
    words = model.toLowerCase().match(/[a-z0-9]+/g) ?? [];
    wordsByModel.set(model, words);
  }
  return words;
}

/**
 * The size a card is sold as, which is what people ask for. nvidia-smi reports less: firmware keeps a few
 * hundred MiB (an 80 GB H100 shows 81,559 MiB), and on GDDR cards, which go up to 48 GB, error correction
 * takes a sixteenth more (a 24 GB L4 shows 23,034 MiB).
 */
function nominalBytes(reportedBytes: number): number {
  const withCorrection = Math.ceil(reportedBytes / (8 * GIB)) * 8 * GIB;
  if (withCorrection <= 48 * GIB && reportedBytes >= 0.92 * withCorrection) return withCorrection;
  return Math.ceil(reportedBytes / GIB) * GIB;
}

/** Whether the GPU is of a model and size that the request accepts, however much of it is free. */
export function matchesGpu(
  gpu: Pick<GpuAttributes, 'model' | 'memoryBytes'>,
  { models, memoryBytes, count = 1 }: Pick<GpuRequest, 'models' | 'memoryBytes'> & Partial<GpuRequest>,
): boolean {
  const isMig = gpu.model.includes(MIG_MARK);
  // Instances cannot work together as cards do, and their size is their profile's, which is nominal already.
  if (isMig && count > 1) return false;
  const bytes = gpu.memoryBytes ?? 0;
  if (memoryBytes && (isMig ? bytes : nominalBytes(bytes)) < memoryBytes) return false;
  if (!models?.length || models.includes(gpu.model)) return true;
  // Whoever asks for an `A100 80GB` does not mean a seventh of one.
  const words = wordsOf(isMig ? gpu.model.replace(/\b\d+GB\b/, '') : gpu.model);
  return models.some((model) => wordsOf(model).every((word) => words.includes(word)));
}
