import type { Shape } from './shape.js';

/** What a request can tell GPUs apart by. */
export interface GpuKind {
  readonly model: string;
  readonly memoryBytes: number;
}

export interface RoomGpu extends GpuKind {
  readonly index: number;
  readonly freeMillis: number;
}

/** What a node has free. */
export interface Room {
  readonly cpuMillis: number;
  readonly memoryBytes: number;
  /** Every GPU of the node, the full ones too: they tell how common each model is. */
  readonly gpus: readonly RoomGpu[];
  /** Nothing runs here. A busy node that is as good goes first, so that this one can be scaled down. */
  readonly idle?: boolean;
}

/** What is left of a room once a task of this shape runs in it, on the GPUs with these indexes. */
export function roomAfter(room: Room, shape: Shape, gpus: readonly number[]): Room {
  const shareMillis = shape.gpu?.shareMillis ?? 0;
  return {
    cpuMillis: room.cpuMillis - shape.cpuMillis,
    memoryBytes: room.memoryBytes - shape.memoryBytes,
    gpus: room.gpus.map((gpu) =>
      gpus.includes(gpu.index) ? { ...gpu, freeMillis: gpu.freeMillis - shareMillis } : gpu,
    ),
  };
}
