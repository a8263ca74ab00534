import { amountOf, own } from '#contracts';
import type { DeviceGrant, DeviceSpec, LedgerEvent, ResourceSlice } from '#contracts';

type Slice = ResourceSlice['spec'];

export const keyOf = ({ driver, pool, device }: DeviceGrant): string => `${driver}/${pool}/${device}`;
const poolOf = ({ driver, pool }: Slice): string => `${driver}/${pool.name}`;

/** Thousandths of a device, held whole or in fractions. */
function millisOf(grants: readonly DeviceGrant[]): number {
  return grants.reduce((sum, { consumed, shareMillis = 1000 }) => sum + (consumed ? 0 : shareMillis), 0);
}

function consumptionOf(grants: readonly DeviceGrant[]): Map<string, bigint> {
  const sums = new Map<string, bigint>();
  for (const { consumed = {} } of grants)
    for (const [name, amount] of Object.entries(consumed))
      sums.set(name, (sums.get(name) ?? 0n) + amountOf(amount));
  return sums;
}

/** The grants that are live, by device. Admin access takes nothing. */
export class LiveGrants {
  private readonly grants = new Map<string, Set<DeviceGrant>>();

  get isEmpty(): boolean {
    return this.grants.size === 0;
  }

  add(grants: readonly DeviceGrant[], sign: 1 | -1): void {
    for (const grant of grants) {
      if (grant.adminAccess) continue;
      const held = this.grants.get(keyOf(grant)) ?? new Set();
      if (sign > 0) held.add(grant);
      else held.delete(grant);
      if (held.size > 0) this.grants.set(keyOf(grant), held);
      else this.grants.delete(keyOf(grant));
    }
  }

  on(key: string): DeviceGrant[] {
    return [...(this.grants.get(key) ?? [])];
  }

  /** For a bundle that holds `held`: says which of the devices just `added` is used beyond that, if any. */
  excess(held: readonly DeviceGrant[], added: readonly DeviceGrant[]): string | undefined {
    for (const key of added.map(keyOf)) {
      const limit = held.filter((grant) => keyOf(grant) === key);
      const limits = consumptionOf(limit);
      const overdraws = [...consumptionOf(this.on(key))].some(
        ([name, sum]) => sum > (limits.get(name) ?? 0n),
      );
      if (limit.length === 0 || millisOf(this.on(key)) > millisOf(limit) || overdraws)
        return `more of device ${key} than it holds`;
    }
    return undefined;
  }
}

/** The first of the device's shared counters from which the devices in use draw more than it has. */
function overdrawnCounter(
  pool: Slice[],
  slice: Slice,
  device: DeviceSpec,
  used: Pick<LiveGrants, 'on'>,
): string | undefined {
  // A counter set is looked for in the device's own slice first, and then in the rest of the pool.
  const findSet = (from: Slice, set: string): NonNullable<Slice['sharedCounters']>[number] | undefined =>
    [from, ...pool].flatMap(({ sharedCounters = [] }) => sharedCounters).find(({ name }) => name === set);
  for (const { counterSet, counters } of device.consumesCounters ?? []) {
    const set = findSet(slice, counterSet);
    const draws = pool
      .filter((other) => findSet(other, counterSet) === set)
      .flatMap(({ devices = [] }) => devices)
      .filter(({ name }) => used.on(`${poolOf(slice)}/${name}`).length > 0)
      .flatMap(({ consumesCounters = [] }) => consumesCounters)
      .filter((draw) => draw.counterSet === counterSet);
    for (const name of Object.keys(counters)) {
      const drawn = draws.reduce((sum, draw) => sum + amountOf(own(draw.counters, name)?.value ?? 0), 0n);
      if (drawn > amountOf(own(set?.counters, name)?.value ?? 0)) return `${counterSet}/${name}`;
    }
  }
  return undefined;
}

/** The devices that exist, and what each can give. */
export class DeviceInventory {
  /** By the node or applied object that published them. */
  private readonly bySource = new Map<string, readonly ResourceSlice[]>();
  private readonly byPool = new Map<string, Set<Slice>>();

  see({ type, data }: LedgerEvent): void {
    if (type === 'node.registered' && data.offer) this.publish(`node ${data.node}`, data.offer.slices);
    else if (type === 'node.retired') this.publish(`node ${data.node}`);
    else if (type === 'slice.applied') this.publish(`slice ${data.object.metadata.name}`, [data.object]);
    else if (type === 'object.deleted' && data.kind === 'ResourceSlice') this.publish(`slice ${data.name}`);
  }

  /** What is wrong with a grant on this node, which `used` already counts. */
  fault(node: string, grant: DeviceGrant, used: Pick<LiveGrants, 'on'>): string | undefined {
    const published = [...(this.byPool.get(`${grant.driver}/${grant.pool}`) ?? [])];
    const generation = Math.max(...published.map(({ pool }) => pool.generation));
    const pool = published.filter((slice) => slice.pool.generation === generation);
    const slice = pool.find(({ devices }) => devices?.some(({ name }) => name === grant.device));
    const device = slice?.devices?.find(({ name }) => name === grant.device);
    if (!slice || !device) return 'does not exist';
    if ((device.nodeName ?? slice.nodeName ?? node) !== node) return `is not on ${node}`;
    if (grant.adminAccess) return undefined;

    const grants = used.on(keyOf(grant));
    const millis = millisOf(grants);
    const shared = grants.some(({ consumed }) => consumed);
    if (millis > 1000 || (shared && (millis > 0 || !device.allowMultipleAllocations)))
      return 'is given out more than once';
    // Earlier grants may hold a capacity that the device was since published without.
    for (const [name, sum] of consumptionOf(grants))
      if (own(grant.consumed, name) !== undefined && sum > amountOf(own(device.capacity, name)?.value ?? 0))
        return `is given more ${name} than it has`;
    // A device draws on its counters once, however many share it.
    const counter = grants.length === 1 ? overdrawnCounter(pool, slice, device, used) : undefined;
    return counter && `overdraws the shared counter ${counter}`;
  }

  private publish(source: string, slices: readonly ResourceSlice[] = []): void {
    for (const { spec } of this.bySource.get(source) ?? []) {
      const pool = this.byPool.get(poolOf(spec));
      pool?.delete(spec);
      if (pool?.size === 0) this.byPool.delete(poolOf(spec));
    }
    for (const { spec } of slices)
      this.byPool.set(poolOf(spec), (this.byPool.get(poolOf(spec)) ?? new Set()).add(spec));
    if (slices.length > 0) this.bySource.set(source, slices);
    else this.bySource.delete(source);
  }
}
