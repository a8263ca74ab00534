// Sums of resources as shares count them: by name, with GPUs both in all and by model.
import {
  type Amounts,
  amountsOfQuota,
  type DeviceGrant,
  GPU_DRIVER,
  modelOf,
  type NodeOffer,
  type NodeType,
  type Quota,
  resourceOfModel,
  type Resources,
} from '#contracts';
import { matchesGpu } from '../../devices/index.js';
import { gpuMillisOf, type PlacementRequest, WHOLE_GPU_MILLIS } from '../../fit/index.js';

export { type Amounts, amountsOfQuota, modelOf, resourceOfModel, tellAmount } from '#contracts';

function add(total: Map<string, number>, resource: string, amount: number): void {
  const sum = (total.get(resource) ?? 0) + amount;
  if (sum === 0) total.delete(resource);
  else total.set(resource, sum);
}

export function addAmounts(total: Map<string, number>, amounts: Amounts, times = 1): Map<string, number> {
  for (const [resource, amount] of amounts) add(total, resource, times * amount);
  return total;
}

function addGpus(total: Map<string, number>, millis: number, model: string | undefined): void {
  add(total, 'gpu', millis);
  if (model !== undefined) add(total, resourceOfModel(model), millis);
}

/** What a task or bundle holds. */
export function amountsOf(
  { cpuMillis, memoryBytes, custom }: Resources,
  devices: readonly DeviceGrant[] = [],
): Map<string, number> {
  const amounts = new Map(custom && Object.entries(custom));
  add(amounts, 'cpu', cpuMillis);
  add(amounts, 'memory', memoryBytes);
  for (const { gpuIndex, gpuModel, adminAccess, shareMillis = WHOLE_GPU_MILLIS } of devices)
    if (gpuIndex !== undefined && !adminAccess) addGpus(amounts, shareMillis, gpuModel);
  return amounts;
}

/** What the request holds once it has these placements. */
export function amountsOfPlaced(
  { demands }: PlacementRequest,
  placements: readonly { readonly devices?: readonly DeviceGrant[] | undefined }[],
): Amounts {
  const total = new Map<string, number>();
  for (const [at, demand] of demands.entries()) addAmounts(total, amountsOf(demand, placements[at]?.devices));
  return total;
}

/** The least that the request will hold. Claims, and the choice among GPU models, may add to it. */
export function amountsOfRequest({ demands }: Pick<PlacementRequest, 'demands'>): Amounts {
  const total = new Map<string, number>();
  for (const demand of demands) {
    const [model, other] = demand.gpu?.models ?? [];
    addAmounts(total, amountsOf(demand));
    addGpus(total, gpuMillisOf(demand), other === undefined ? model : undefined);
  }
  return total;
}

export function amountsOfOffer({ resources, slices = [] }: NodeOffer): Amounts {
  const amounts = amountsOf(resources);
  for (const { spec } of slices)
    for (const { attributes } of spec.driver === GPU_DRIVER ? (spec.devices ?? []) : [])
      addGpus(amounts, WHOLE_GPU_MILLIS, attributes?.model?.string);
  return amounts;
}

/** Of one node of the type. */
export function amountsOfType({ resources, gpus }: NodeType): Amounts {
  const amounts = amountsOf(resources);
  if (gpus) addGpus(amounts, gpus.count * WHOLE_GPU_MILLIS, gpus.model);
  return amounts;
}

/** Models that are guaranteed also count as GPUs. */
export function amountsOfGuarantee(guarantee: Quota | undefined): Amounts {
  const amounts = new Map(amountsOfQuota(guarantee));
  const ofModels = Object.values(guarantee?.gpuModels ?? {}).reduce((sum, amount) => sum + amount, 0);
  if (ofModels > 0 && !amounts.has('gpu')) amounts.set('gpu', ofModels);
  return amounts;
}

/** Rounded to whole units. */
export function quotaOf(amounts: Amounts): Quota {
  const quota: Quota = {};
  for (const [resource, exact] of amounts) {
    const amount = Math.min(Math.round(exact), Number.MAX_SAFE_INTEGER);
    const model = modelOf(resource);
    if (resource === 'cpu') quota.cpuMillis = amount;
    else if (resource === 'memory') quota.memoryBytes = amount;
    else if (resource === 'gpu') quota.gpuMillis = amount;
    else if (model === undefined) (quota.custom ??= {})[resource] = amount;
    else (quota.gpuModels ??= {})[model] = amount;
  }
  return quota;
}

/** A model in a quota stands for all that match it: `H100` for `NVIDIA H100 80GB HBM3` too. */
export function amountIn(amounts: Amounts | undefined, resource: string): number {
  const wanted = modelOf(resource);
  if (wanted === undefined) return amounts?.get(resource) ?? 0;
  let sum = 0;
  for (const [name, amount] of amounts ?? []) {
    const model = modelOf(name);
    if (model !== undefined && matchesGpu({ model }, { models: [wanted] })) sum += amount;
  }
  return sum;
}
