import type { GpuRequest } from '#contracts';
import { matchesGpu } from '../../devices/index.js';
import type { RoomGpu } from '../../packing/index.js';

export function usableGpus(gpus: readonly RoomGpu[], request: GpuRequest): RoomGpu[] {
  return gpus.filter((gpu) => gpu.freeMillis >= request.shareMillis && matchesGpu(gpu, request));
}

/** The preferred GPUs if they will do, or else the fullest that will, which leaves whole ones whole. */
export function pickGpus(
  gpus: readonly RoomGpu[],
  request: GpuRequest,
  preferred: readonly number[] = [],
): readonly number[] {
  const usable = usableGpus(gpus, request);
  if (usable.filter(({ index }) => preferred.includes(index)).length === request.count) return preferred;
  return usable
    .sort((a, b) => a.freeMillis - b.freeMillis)
    .slice(0, request.count)
    .map(({ index }) => index)
    .sort((a, b) => a - b);
}
