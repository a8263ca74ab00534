import {
  amountOf,
  own,
  type DeviceGrant,
  type DeviceSpec,
  type LedgerEvent,
  type ResourceSlice,
} from '#contracts';
import { consumptionOf, keyOf, millisOf, type DeviceTally } from './device-tally.js';

type Spec = ResourceSlice['spec'];

const poolOf = ({ driver, pool }: Spec): string => `${driver}/${pool.name}`;

function overdrawnCounter(
  pool: Spec[],
  slice: Spec,
  device: DeviceSpec,
  used: DeviceTally,
): string | undefined {
  const homeOf = (of: Spec, set: string): Spec | undefined =>
    [of, ...pool].find(({ sharedCounters }) => sharedCounters?.some(({ name }) => name === set));
  for (const { counterSet, counters } of device.consumesCounters ?? []) {
    const home = homeOf(slice, counterSet);
    const totals = home?.sharedCounters?.find(({ name }) => name === counterSet)?.counters;
    const draws = pool
      .filter((other) => homeOf(other, counterSet) === home)
      .flatMap(({ devices = [] }) =>
        devices.filter(({ name }) => used.on(`${poolOf(slice)}/${name}`).length > 0),
      )
      .flatMap(({ consumesCounters = [] }) =>
        consumesCounters.filter((draw) => draw.counterSet === counterSet),
      );
    for (const name of Object.keys(counters)) {
      const drawn = draws.reduce((sum, draw) => sum + amountOf(own(draw.counters, name)?.value ?? 0), 0n);
      if (drawn > amountOf(own(totals, name)?.value ?? 0)) return `${counterSet}/${name}`;
    }
  }
  return undefined;
}

/** The devices that exist, and what each can give. */
export class Slices {
  private readonly bySource = new Map<string, Spec[]>();
  private readonly byPool = new Map<string, Set<Spec>>();

  see({ type, data }: LedgerEvent): void {
    if (type === 'node.registered' && data.offer) this.publish(`node ${data.node}`, data.offer.slices);
    else if (type === 'node.retired') this.publish(`node ${data.node}`);
    else if (type === 'slice.applied') this.publish(`slice ${data.object.metadata.name}`, [data.object]);
    else if (type === 'object.deleted' && data.kind === 'ResourceSlice') this.publish(`slice ${data.name}`);
  }

  /** What is wrong with a grant on this node, which `used` already counts. */
  fault(node: string, grant: DeviceGrant, used: DeviceTally): string | undefined {
    const published = [...(this.byPool.get(`${grant.driver}/${grant.pool}`) ?? [])];
    const generation = Math.max(...published.map(({ pool }) => pool.generation));
    const pool = published.filter((spec) => spec.pool.generation === generation);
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
    for (const [name, sum] of consumptionOf(grants))
      if (sum > amountOf(own(device.capacity, name)?.value ?? 0)) return `is given more ${name} than it has`;
    const counter = grants.length === 1 && overdrawnCounter(pool, slice, device, used);
    return counter ? `overdraws the shared counter ${counter}` : undefined;
  }

  private publish(source: string, slices: readonly ResourceSlice[] = []): void {
    for (const spec of this.bySource.get(source) ?? []) {
      const pool = this.byPool.get(poolOf(spec));
      if (pool?.delete(spec) && pool.size === 0) this.byPool.delete(poolOf(spec));
    }
    for (const { spec } of slices)
      this.byPool.set(poolOf(spec), (this.byPool.get(poolOf(spec)) ?? new Set()).add(spec));
    if (slices.length > 0)
      this.bySource.set(
        source,
        slices.map(({ spec }) => spec),
      );
    else this.bySource.delete(source);
  }
}
