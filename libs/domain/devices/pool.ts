import { amountOf, type DeviceNodeSelection, type DeviceSpec, type ResourceSlice } from '#contracts';
import { type CounterDraw, type Device, deviceKey, poolKey } from './device.js';
import { gpuFacts } from './gpu.js';

export interface PublishedSlice {
  readonly source: string;
  readonly version: number;
  readonly slice: ResourceSlice;
}

/** The newest generation of a pool, as one list of devices. */
export interface Pool {
  readonly slices: readonly PublishedSlice[];
  readonly devices: readonly Device[];
  /** For each device, who can reach it. */
  readonly selections: readonly DeviceNodeSelection[];
  /** Why no device of the pool can be allocated. */
  readonly fault: string | undefined;
}

/** A counter set is looked for in the device's own slice, and then in the rest of the pool. */
function drawsOf(device: DeviceSpec, own: ResourceSlice, pool: ResourceSlice[]): CounterDraw[] | string {
  const draws: CounterDraw[] = [];
  for (const { counterSet, counters } of device.consumesCounters ?? []) {
    const setIn = (slice: ResourceSlice | undefined): typeof counters | undefined =>
      slice?.spec.sharedCounters?.find(({ name }) => name === counterSet)?.counters;
    const [home, rival] = setIn(own) ? [own] : pool.filter(setIn);
    if (!home || rival) return `needs exactly one counter set named ${counterSet}`;
    const totals = new Map(Object.entries(setIn(home) ?? {}));
    const prefix = `${poolKey(own.spec.driver, own.spec.pool.name)}#${pool.indexOf(home)}/${counterSet}`;
    for (const [name, { value }] of Object.entries(counters)) {
      const total = totals.get(name);
      if (!total) return `has no counter ${name} in ${counterSet}`;
      draws.push({ counter: `${prefix}/${name}`, amount: amountOf(value), total: amountOf(total.value) });
    }
  }
  return draws;
}

const NO_DRAWS: CounterDraw[] = [];

export function resolvePool(key: string, published: readonly PublishedSlice[]): Pool {
  const newest = published.reduce((most, { slice }) => Math.max(most, slice.spec.pool.generation), 0);
  // Sorted, so that the order of publishing, which a snapshot loses, decides nothing.
  const slices = published
    .filter(({ slice }) => slice.spec.pool.generation === newest)
    .sort((a, b) => Number(a.source > b.source) - Number(a.source < b.source));
  const current = slices.map(({ slice }) => slice);
  const unusable = (why: string): Pool => ({
    slices,
    devices: [],
    selections: [],
    fault: `pool ${key} ${why}`,
  });

  const expected = current.map(({ spec }) => spec.pool.resourceSliceCount).find((n) => n !== current.length);
  if (expected !== undefined) return unusable(`has ${current.length} of ${expected} slices`);
  const devices = new Map<string, Device>();
  const selections: DeviceNodeSelection[] = [];
  for (const slice of current)
    for (const spec of slice.spec.devices ?? []) {
      if (devices.has(spec.name)) return unusable(`has two devices named ${spec.name}`);
      const draws = spec.consumesCounters ? drawsOf(spec, slice, current) : NO_DRAWS;
      if (typeof draws === 'string') return unusable(draws);
      const [driver, pool] = [slice.spec.driver, slice.spec.pool.name];
      const key = deviceKey({ driver, pool, device: spec.name });
      devices.set(spec.name, { key, driver, pool, spec, draws, gpu: gpuFacts(driver, spec) });
      selections.push(slice.spec.perDeviceNodeSelection ? spec : slice.spec);
    }
  return { slices, devices: [...devices.values()], selections, fault: undefined };
}

export function selectionsOf({ spec }: ResourceSlice): readonly DeviceNodeSelection[] {
  return spec.perDeviceNodeSelection ? (spec.devices ?? []) : [spec];
}
