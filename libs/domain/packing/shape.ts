import type { GpuRequest } from '#contracts';

/** What one task asks of a node. */
export interface Shape {
  readonly cpuMillis: number;
  readonly memoryBytes: number;
  readonly gpu?: GpuRequest | undefined;
}

/** Equal for shapes that ask for the same. */
export function shapeKey({ cpuMillis, memoryBytes, gpu }: Shape): string {
  const host = `${cpuMillis} ${memoryBytes}`;
  if (!gpu) return host;
  const models = gpu.models ? JSON.stringify([...new Set(gpu.models)].sort()) : '';
  return `${host} ${gpu.count} ${gpu.shareMillis} ${gpu.memoryBytes ?? 0} ${models}`;
}
