import { gpuSlice, type NodeType, type ResourceSlice } from '#contracts';
import { createHash } from 'node:crypto';

/** The slices as one node's own: each node has its own pools, whatever node the originals name. */
export function slicesOn(node: string, slices: readonly ResourceSlice[]): ResourceSlice[] {
  const prefix = createHash('sha256').update(node).digest('hex').slice(0, 16);
  const unplaced = { nodeName: undefined, nodeSelector: undefined, allNodes: undefined };
  return slices.map(({ spec, ...slice }) => ({
    ...slice,
    spec: {
      ...spec,
      ...unplaced,
      nodeName: node,
      perDeviceNodeSelection: undefined,
      pool: { ...spec.pool, name: `${prefix}/${spec.pool.name}` },
      devices: spec.devices?.map((device) => ({ ...device, ...unplaced })),
    },
  }));
}

/** Every slice that a node of the type is expected to publish. */
export function slicesOfType({ name, gpus, slices = [] }: NodeType): ResourceSlice[] {
  if (!gpus) return slices;
  const { count, ...kind } = gpus;
  const each = Array.from({ length: count }, (_, index) => ({ ...kind, index, uuid: `GPU-${index}` }));
  return [gpuSlice(name, each), ...slices];
}
