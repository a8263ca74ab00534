import {
  amountOf,
  counted,
  type DeviceNodeSelection,
  type DeviceSpec,
  type NodeRequirement,
  type ResourceSlice,
} from '#contracts';
import { ascending, type CounterConsumption, type Device, deviceKey, type DeviceNode } from './device.js';
import { gpuAttributes } from './gpu.js';

export interface PublishedSlice {
  readonly source: string;
  readonly version: number;
  readonly slice: ResourceSlice;
}

/** The newest generation of a resource pool, as one list of devices. */
export interface Pool {
  readonly slices: readonly PublishedSlice[];
  readonly devices: readonly { readonly device: Device; readonly nodes: DeviceNodeSelection }[];
  /** Why no device of the pool can be allocated. */
  readonly fault?: string;
}

/** The devices that one node can reach. */
export interface Inventory {
  /** A fingerprint, to be compared only for equality; 0 when the node reaches nothing. */
  readonly version: number;
  readonly devices: readonly Device[];
  /** Every device of those pools that consumes a counter, whether or not this node reaches it. */
  readonly partitions: readonly Device[];
  /** Why pools that the node could reach are unusable. */
  readonly faults: readonly string[];
}

export const EMPTY_INVENTORY: Inventory = { version: 0, devices: [], partitions: [], faults: [] };

const NO_COUNTERS: CounterConsumption[] = [];

export function poolKey({ spec }: ResourceSlice): string {
  return `${spec.driver}/${spec.pool.name}`;
}

export function selectionsOf({ spec }: ResourceSlice): readonly DeviceNodeSelection[] {
  return spec.perDeviceNodeSelection ? (spec.devices ?? []) : [spec];
}

/** Or what is wrong. A counter set is looked for in the device's own slice, and then in the rest of the pool. */
function countersOf(
  device: DeviceSpec,
  own: ResourceSlice,
  pool: ResourceSlice[],
): CounterConsumption[] | string {
  const consumed: CounterConsumption[] = [];
  for (const { counterSet, counters } of device.consumesCounters ?? []) {
    const setIn = ({ spec }: ResourceSlice): typeof counters | undefined =>
      spec.sharedCounters?.find(({ name }) => name === counterSet)?.counters;
    const [slice, another] = setIn(own) ? [own] : pool.filter(setIn);
    if (!slice || another) return `needs exactly one counter set named ${counterSet}`;
    const totals = new Map(Object.entries(setIn(slice) ?? {}));
    const prefix = `${poolKey(own)}#${pool.indexOf(slice)}/${counterSet}`;
    for (const [name, { value }] of Object.entries(counters)) {
      const total = totals.get(name);
      if (!total) return `has no counter ${name} in ${counterSet}`;
      consumed.push({ counter: `${prefix}/${name}`, amount: amountOf(value), total: amountOf(total.value) });
    }
  }
  return consumed;
}

export function resolvePool(key: string, published: readonly PublishedSlice[]): Pool {
  const newest = published.reduce((most, { slice }) => Math.max(most, slice.spec.pool.generation), 0);
  // Sorted, so that the order of publishing, which a snapshot loses, decides nothing.
  const slices = published
    .filter(({ slice }) => slice.spec.pool.generation === newest)
    .sort((a, b) => ascending(a.source, b.source));
  const current = slices.map(({ slice }) => slice);
  const unusable = (why: string): Pool => ({ slices, devices: [], fault: `pool ${key} ${why}` });

  const expected = current.map(({ spec }) => spec.pool.resourceSliceCount).find((n) => n !== current.length);
  if (expected !== undefined) return unusable(`has ${current.length} of ${counted(expected, 'slice')}`);
  const devices = new Map<string, Pool['devices'][number]>();
  for (const slice of current)
    for (const spec of slice.spec.devices ?? []) {
      if (devices.has(spec.name)) return unusable(`has two devices named ${spec.name}`);
      const counters = spec.consumesCounters ? countersOf(spec, slice, current) : NO_COUNTERS;
      if (typeof counters === 'string') return unusable(counters);
      const [driver, pool] = [slice.spec.driver, slice.spec.pool.name];
      const key = deviceKey({ driver, pool, device: spec.name });
      const device = { key, driver, pool, spec, counters, gpu: gpuAttributes(driver, spec) };
      devices.set(spec.name, { device, nodes: slice.spec.perDeviceNodeSelection ? spec : slice.spec });
    }
  return { slices, devices: [...devices.values()] };
}

function holds({ operator, values = [] }: NodeRequirement, value: string | undefined): boolean {
  switch (operator) {
    case 'Exists':
      return value !== undefined;
    case 'DoesNotExist':
      return value === undefined;
    case 'In':
      return value !== undefined && values.includes(value);
    case 'NotIn':
      return value === undefined || !values.includes(value);
    case 'Gt':
    case 'Lt':
      if (!/^-?\d+$/.test(value ?? '')) return false;
      return operator === 'Gt' ? Number(value) > Number(values[0]) : Number(value) < Number(values[0]);
  }
}

function reaches(node: DeviceNode, selection: DeviceNodeSelection): boolean {
  if (selection.nodeName !== undefined) return selection.nodeName === node.name;
  if (!selection.nodeSelector) return selection.allNodes === true;
  const label = (key: string): string | undefined =>
    Object.hasOwn(node.labels, key) ? node.labels[key] : undefined;
  // As in Kubernetes, a term that requires nothing matches no node.
  return selection.nodeSelector.nodeSelectorTerms.some(
    ({ matchExpressions = [], matchFields = [] }) =>
      matchExpressions.length + matchFields.length > 0 &&
      matchExpressions.every((requirement) => holds(requirement, label(requirement.key))) &&
      matchFields.every((requirement) => holds(requirement, node.name)),
  );
}

/** 52 bits from two multiplicative hashes. */
function fingerprint(text: string): number {
  let [high, low] = [0x811c9dc5, 0x9e3779b9];
  for (let at = 0; at < text.length; at++) {
    high = Math.imul(high ^ text.charCodeAt(at), 0x01000193);
    low = Math.imul((low ^ (low >>> 15)) + text.charCodeAt(at), 0x85ebca6b);
  }
  return (high >>> 12) * 2 ** 32 + (low >>> 0) + 1;
}

/**
 * The version is not the newest position among the node's slices: that would stay the same when an older
 * slice is withdrawn, or when a label takes a device out of reach.
 */
export function inventoryFrom(node: DeviceNode, candidates: readonly Pool[]): Inventory {
  const pools = candidates.filter(({ slices }) =>
    slices.some(({ slice }) => selectionsOf(slice).some((selection) => reaches(node, selection))),
  );
  if (pools.length === 0) return EMPTY_INVENTORY;
  const listed = pools.flatMap((pool) => pool.devices);
  const devices = listed.filter(({ nodes }) => reaches(node, nodes)).map(({ device }) => device);
  const publications = pools.flatMap(({ slices }) =>
    slices.map(({ source, version }) => `${source}@${version}`),
  );
  return {
    version: fingerprint([...publications, ...devices.map(({ key }) => key)].join()),
    devices,
    partitions: listed.map(({ device }) => device).filter(({ counters }) => counters.length > 0),
    faults: pools.flatMap(({ fault }) => fault ?? []),
  };
}
