export interface GpuRequest {
  readonly count: number;
  readonly shareMillis: number;
  readonly models?: readonly string[];
  readonly memoryBytes?: number;
}

export function matchesGpu(gpu: { model: string; memoryBytes: number }, request: GpuRequest): boolean {
  return (
    (!request.models?.length || request.models.includes(gpu.model)) &&
    gpu.memoryBytes >= (request.memoryBytes ?? 0)
  );
}
