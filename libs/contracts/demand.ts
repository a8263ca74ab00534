import { z } from 'zod';
import { gpuRequest, namedClaim, type GpuRequest } from './devices/index.js';
import { LIMITS } from './limits.js';
import { count, dictionary, labelKey, name, text } from './names.js';
import { bytes, formatBytes, formatMillis, MAX_BYTES, MAX_MILLIS, millis } from './quantity.js';
import { formatSelectorTerm, selectorInput, selectorTerm } from './selector.js';

export const resources = z.strictObject({
  cpuMillis: count.max(MAX_MILLIS),
  memoryBytes: count.max(MAX_BYTES),
  /** Custom resources, in thousandths. */
  custom: dictionary(labelKey, count.max(MAX_MILLIS)).optional(),
});
export type Resources = z.infer<typeof resources>;

/** What one task or bundle needs of a node. */
export const demand = resources.extend({
  selector: z.array(selectorTerm).optional(),
  gpu: gpuRequest.optional(),
  claims: z.array(namedClaim).optional(),
});
export type Demand = z.infer<typeof demand>;

/** A demand whose claims may still be the names of applied ResourceClaims or templates. */
export type DemandRequest = Omit<Demand, 'claims'> & { claims?: (string | z.infer<typeof namedClaim>)[] };

export const cores = millis.refine((amount) => amount <= 1e8, 'must be at most 100000 cores');

/** `--memory 512` is far more likely a forgotten unit than a wish for 512 bytes. */
export const memory = bytes.refine(
  (amount) => amount === 0 || amount >= 1e6,
  'is under a megabyte; add a unit, as in 512Mi or 4Gi',
);

/** The fields of a demand as people type them. */
export const demandFields = {
  cpu: cores.optional(),
  memory: memory.optional(),
  resources: dictionary(
    labelKey.refine((key) => !/^(cpu|memory|gpu)$/i.test(key), 'is built in; use the field of that name'),
    millis,
  ).optional(),
  selector: selectorInput.optional(),
  gpu: millis
    .refine(
      (amount) => amount <= 1000 || amount % 1000 === 0,
      'must be a whole number, or a fraction of one GPU',
    )
    .refine((amount) => amount <= 128_000, 'must be at most 128')
    .optional(),
  gpuModel: z.union([text(253).min(1), z.array(text(253).min(1)).min(1).max(LIMITS.entries)]).optional(),
  gpuMemory: memory.optional(),
  claims: z
    .array(z.union([name, namedClaim]))
    .max(LIMITS.entries)
    .optional(),
};
type DemandFields = z.output<z.ZodObject<typeof demandFields>>;

function gpuOf({ gpu, gpuModel, gpuMemory }: DemandFields): GpuRequest | undefined {
  const amount = gpu ?? (gpuModel !== undefined || gpuMemory ? 1000 : 0);
  if (amount === 0) return undefined;
  return {
    count: Math.ceil(amount / 1000),
    shareMillis: Math.min(amount, 1000),
    ...(gpuModel !== undefined && { models: [gpuModel].flat() }),
    ...(gpuMemory && { memoryBytes: gpuMemory }),
  };
}

export function demandOf(fields: DemandFields, defaultCpuMillis: number): DemandRequest {
  const custom = Object.entries(fields.resources ?? {}).filter(([, amount]) => amount > 0);
  const gpu = gpuOf(fields);
  return {
    cpuMillis: fields.cpu ?? defaultCpuMillis,
    memoryBytes: fields.memory ?? 0,
    ...(custom.length > 0 && { custom: Object.fromEntries(custom) }),
    ...(fields.selector?.length && { selector: fields.selector }),
    ...(gpu && { gpu }),
    ...(fields.claims?.length && { claims: fields.claims }),
  };
}

/** Each field that is given replaces the demand's, and custom resources do so name by name. */
export function changeDemand(before: Demand, fields: DemandFields): DemandRequest {
  const { gpu } = before;
  return demandOf(
    {
      cpu: fields.cpu,
      memory: fields.memory ?? before.memoryBytes,
      resources: { ...before.custom, ...fields.resources },
      selector: fields.selector ?? before.selector,
      gpu: fields.gpu ?? (gpu && gpu.count * gpu.shareMillis),
      gpuModel: fields.gpuModel ?? gpu?.models,
      gpuMemory: fields.gpuMemory ?? gpu?.memoryBytes,
      claims: fields.claims ?? before.claims,
    },
    before.cpuMillis,
  );
}

export const strategy = z.enum(['PACK', 'SPREAD', 'STRICT_PACK', 'STRICT_SPREAD']);
export type Strategy = z.infer<typeof strategy>;

/** Also takes `strict-spread`. */
export const strategyInput = z
  .string()
  .transform((typed) => typed.toUpperCase().replaceAll('-', '_'))
  .pipe(strategy);

/** In the spelling of `--bundle`. */
export function formatDemand(demand: Demand): string {
  const { cpuMillis, memoryBytes, gpu, custom = {}, claims = [], selector = [] } = demand;
  return [
    cpuMillis && `cpu=${formatMillis(cpuMillis)}`,
    memoryBytes && `memory=${formatBytes(memoryBytes)}`,
    gpu && `gpu=${formatMillis(gpu.count * gpu.shareMillis)}`,
    ...(gpu?.models ?? []).map((model) => `gpu-model=${model}`),
    gpu?.memoryBytes && `gpu-memory=${formatBytes(gpu.memoryBytes)}`,
    ...Object.entries(custom).map(([name, amount]) => `${name}=${formatMillis(amount)}`),
    ...claims.map(({ name }) => `claim=${name}`),
    ...selector.map((term) => `selector=${formatSelectorTerm(term)}`),
  ]
    .filter(Boolean)
    .join(',');
}
