import { z } from 'zod';
import { cores, memory, resources } from './demand.js';
import { resourceSlice } from './devices/index.js';
import { count, dictionary, labelKey, labels, name, text } from './names.js';
import { durationMs, millis } from './quantity.js';

/** A node that the autoscaler launched carries its type's name under this label. */
export const NODE_TYPE_LABEL = 'berth.dev/type';

export const nodeType = z.strictObject({
  name: z.string(),
  provider: z.string(),
  /** Handed to the provider as they are. */
  parameters: z.record(z.string(), z.string()),
  resources,
  labels: z.record(z.string(), z.string()),
  gpus: z.strictObject({ count, model: z.string(), memoryBytes: count.optional() }).optional(),
  /** Other devices that each node has. */
  slices: z.array(resourceSlice).optional(),
  pricePerHour: z.number(),
  spot: z.boolean(),
  min: count,
  max: count,
  idleTimeoutMs: count,
  joinTimeoutMs: count,
});
export type NodeType = z.infer<typeof nodeType>;

export const nodeTypeFields = z.strictObject({
  name: name.max(63),
  provider: name,
  parameters: dictionary(labelKey, text(16_384)).optional(),
  /** `cpu`, `memory`, `gpu`, and any custom resources. */
  resources: z.object({ cpu: cores, memory, gpu: count.max(128).optional() }).catchall(millis),
  labels: labels.optional(),
  gpuModel: text(64).min(1).optional(),
  gpuMemory: memory.optional(),
  devices: z.array(resourceSlice).optional(),
  price: z.number().nonnegative().max(1e6).optional(),
  spot: z.boolean().optional(),
  min: count.max(10_000).optional(),
  max: count.max(10_000),
  idleTimeout: durationMs.optional(),
  joinTimeout: durationMs.refine((amount) => amount > 0, 'must be above zero').optional(),
});

export function nodeTypeOf(type: z.output<typeof nodeTypeFields>, context: z.RefinementCtx): NodeType {
  const { cpu, memory, gpu, ...custom } = type.resources;
  const refuse = (field: string, message: string): void =>
    context.addIssue({ code: 'custom', path: [field], message });
  if ((type.min ?? 0) > type.max) refuse('min', 'must be at most max');
  if (!gpu && (type.gpuModel || type.gpuMemory))
    refuse('resources', 'needs gpu, since a GPU model or memory is given');
  if (!resources.shape.custom.safeParse(custom).success)
    refuse('resources', 'has a custom resource with a bad name, or too many');
  return {
    name: type.name,
    provider: type.provider,
    parameters: type.parameters ?? {},
    resources: { cpuMillis: cpu, memoryBytes: memory, ...(Object.keys(custom).length > 0 && { custom }) },
    labels: type.labels ?? {},
    gpus: gpu ? { count: gpu, model: type.gpuModel ?? 'unknown', memoryBytes: type.gpuMemory } : undefined,
    slices: type.devices,
    pricePerHour: type.price ?? 0,
    spot: type.spot ?? false,
    min: type.min ?? 0,
    max: type.max,
    idleTimeoutMs: type.idleTimeout ?? 300_000,
    joinTimeoutMs: type.joinTimeout ?? 600_000,
  };
}
