import { z } from 'zod';
import { AMOUNT_ONE, formatAmount } from './amount.js';
import type { DeviceClass } from './device-class.js';
import type { DeviceSpec } from './device-spec.js';
import { DRA_API_VERSION } from './envelope.js';
import { poolName } from './names.js';
import type { ResourceSlice } from './resource-slice.js';

export const GPU_DRIVER = 'gpu.berth.dev';

/** The class that every cluster has without applying it. */
export const GPU_CLASS: DeviceClass = {
  apiVersion: DRA_API_VERSION,
  kind: 'DeviceClass',
  metadata: { name: GPU_DRIVER },
  spec: { selectors: [{ cel: { expression: `device.driver == "${GPU_DRIVER}"` } }] },
};

/** The `--gpu` shorthand: `count` GPUs, and `shareMillis` thousandths of each. */
export const gpuRequest = z
  .strictObject({
    count: z.int().min(1).max(128),
    shareMillis: z.int().min(1).max(1000),
    /** Any one of these will do. */
    models: z
      .array(
        z
          .string()
          .max(64)
          .regex(/[a-z0-9]/i, 'expected a model, such as A100'),
      )
      .max(32)
      .optional(),
    /** Each GPU has at least this much. */
    memoryBytes: z.int().min(0).optional(),
  })
  .refine(({ count, shareMillis }) => count === 1 || shareMillis === 1000, {
    path: ['shareMillis'],
    message: 'a fraction must fit within one GPU',
  });
export type GpuRequest = z.infer<typeof gpuRequest>;

export interface DiscoveredGpu {
  uuid: string;
  index: number;
  model: string;
  memoryBytes?: number;
  /** CUDA does not know it by this index. */
  byUuid?: boolean;
  mig?: { profile: string; parentUuid: string };
}

/** Which NVIDIA card or MIG instance a device is, by the attributes that Berth and NVIDIA's DRA driver both publish. */
export function hardwareOf({ attributes = {} }: DeviceSpec): { uuid?: string; parentUuid?: string } {
  const read = (name: string): string | undefined => {
    const text = (attributes[name] ?? attributes[`gpu.nvidia.com/${name}`])?.string;
    return text !== undefined && /^(GPU|MIG)-[\w/-]+$/.test(text) ? text : undefined;
  };
  return { uuid: read('uuid'), parentUuid: read('parentUUID') };
}

/** A node's name may hold characters that a pool's may not; hexadecimal keeps such names apart. */
function poolOf(node: string): string {
  if (poolName.safeParse(node).success && !node.includes('/')) return node;
  return `hex/${[...new TextEncoder().encode(node)].map((byte) => byte.toString(16).padStart(2, '0')).join('')}`;
}

export function gpuSlice(node: string, gpus: readonly DiscoveredGpu[]): ResourceSlice {
  const devices = gpus.map(({ uuid, index, model, memoryBytes, byUuid, mig }) => ({
    name: `${mig ? 'mig' : 'gpu'}-${index}`,
    attributes: {
      uuid: { string: uuid },
      index: { int: index },
      model: { string: model.slice(0, 64) },
      type: { string: mig ? 'mig' : 'gpu' },
      ...(byUuid && { byUuid: { bool: true } }),
      ...(mig && { profile: { string: mig.profile }, parentUUID: { string: mig.parentUuid } }),
    },
    ...(memoryBytes !== undefined && {
      capacity: { memory: { value: formatAmount(BigInt(Math.round(memoryBytes)) * AMOUNT_ONE) } },
    }),
  }));
  const pool = { name: poolOf(node), generation: 0, resourceSliceCount: 1 };
  return {
    apiVersion: DRA_API_VERSION,
    kind: 'ResourceSlice',
    metadata: { name: GPU_DRIVER },
    spec: { driver: GPU_DRIVER, pool, nodeName: node, devices },
  };
}
