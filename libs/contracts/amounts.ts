// The resources of a quota by name, as shares count them and as people are told them.
import type { Quota } from './project.js';
import { formatBytes, formatMillis } from './quantity.js';

/** Under `cpu`, `memory`, `gpu`, `gpu:MODEL`, and the names of custom resources, which hold no colon. */
export type Amounts = ReadonlyMap<string, number>;

const MODEL_PREFIX = 'gpu:';

export const resourceOfModel = (model: string): string => MODEL_PREFIX + model;

export function modelOf(resource: string): string | undefined {
  return resource.startsWith(MODEL_PREFIX) ? resource.slice(MODEL_PREFIX.length) : undefined;
}

/** Unlike other amounts, these keep a zero, which as a limit forbids the resource. */
export function amountsOfQuota({
  cpuMillis,
  memoryBytes,
  gpuMillis,
  gpuModels,
  custom,
}: Quota = {}): Amounts {
  const amounts = new Map<string, number>();
  for (const [resource, amount] of Object.entries({
    cpu: cpuMillis,
    memory: memoryBytes,
    gpu: gpuMillis,
    ...custom,
  }))
    if (amount !== undefined) amounts.set(resource, amount);
  for (const [model, amount] of Object.entries(gpuModels ?? {})) amounts.set(resourceOfModel(model), amount);
  return amounts;
}

/** Such as "4 cores", "8Gi of memory" or "1 H100 GPU". */
export function tellAmount(resource: string, amount: number): string {
  if (resource === 'memory') return `${formatBytes(amount)} of memory`;
  const model = modelOf(resource);
  const noun = resource === 'cpu' ? 'core' : resource === 'gpu' ? 'GPU' : model && `${model} GPU`;
  const figure = formatMillis(amount);
  return noun ? `${figure} ${noun}${figure === '1' ? '' : 's'}` : `${figure} of ${resource}`;
}

/** Such as "8 GPUs, 16 cores". */
export function tellQuota(quota: Quota): string {
  const amounts = [...amountsOfQuota(quota)].filter(([resource, amount]) => amount > 0 && !modelOf(resource));
  amounts.sort(([a], [b]) => Number(b === 'gpu') - Number(a === 'gpu'));
  return amounts.map((entry) => tellAmount(...entry)).join(', ');
}
