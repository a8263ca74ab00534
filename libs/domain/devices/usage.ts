import { amountOf, type DeviceGrant } from '#contracts';
import { type Device, deviceKey, WHOLE_MILLIS } from './device.js';
import type { Inventory } from './inventory.js';

/** What the grants of one device add up to. Never changed, so it can be handed out. */
export interface DeviceUse {
  /** Thousandths held, whole or in fractions. */
  readonly millis: number;
  /** How many grants share the device by its capacities. */
  readonly sharers: number;
  readonly consumed: ReadonlyMap<string, bigint>;
}

const UNUSED: DeviceUse = { millis: 0, sharers: 0, consumed: new Map() };

export function isUsed(use: DeviceUse): boolean {
  return use.millis > 0 || use.sharers > 0;
}

function withGrant(use: DeviceUse, grant: DeviceGrant, sign: 1 | -1): DeviceUse {
  if (!grant.consumed) return { ...use, millis: use.millis + sign * (grant.shareMillis ?? WHOLE_MILLIS) };
  const consumed = new Map(use.consumed);
  for (const [name, amount] of Object.entries(grant.consumed))
    consumed.set(name, (consumed.get(name) ?? 0n) + BigInt(sign) * amountOf(amount));
  return { millis: use.millis, sharers: use.sharers + sign, consumed };
}

/**
 * Sums of grants, by device. It knows nothing of slices, so it stays right when a device in use is
 * withdrawn or republished. With a `base`, it adds to that one without changing it.
 */
export class DeviceUsage {
  private readonly uses = new Map<string, DeviceUse>();

  constructor(private readonly base?: Pick<DeviceUsage, 'of'>) {}

  of(key: string): DeviceUse {
    return this.uses.get(key) ?? this.base?.of(key) ?? UNUSED;
  }

  add(grants: readonly DeviceGrant[], sign: 1 | -1 = 1): this {
    for (const grant of grants) {
      if (grant.adminAccess) continue;
      const key = deviceKey(grant);
      const use = withGrant(this.of(key), grant, sign);
      if (isUsed(use) || this.base) this.uses.set(key, use);
      else this.uses.delete(key);
    }
    return this;
  }
}

/** What is left of each shared counter. A partition consumes once, however many grants share it. */
export function countersLeft(inventory: Inventory, usage: DeviceUsage): Map<string, bigint> {
  const left = new Map<string, bigint>();
  for (const device of inventory.partitions) {
    const used = isUsed(usage.of(device.key));
    for (const { counter, amount, total } of device.counters)
      left.set(counter, (left.get(counter) ?? total) - (used ? amount : 0n));
  }
  return left;
}

function overuse({ key, spec }: Device, grant: DeviceGrant, use: DeviceUse): string | undefined {
  if (use.millis > WHOLE_MILLIS || (use.millis > 0 && use.sharers > 0)) return `device ${key} is in use`;
  if (!grant.consumed) return undefined;
  if (!spec.allowMultipleAllocations) return `device ${key} does not allow multiple allocations`;
  const totals = new Map(Object.entries(spec.capacity ?? {}));
  const short = Object.keys(grant.consumed).find(
    (name) => (use.consumed.get(name) ?? 0n) > amountOf(totals.get(name)?.value ?? 0),
  );
  return short && `device ${key} has too little ${short} left`;
}

/** Why `grants` cannot be added to what `before` holds. */
export function refusalOn(
  inventory: Inventory,
  before: DeviceUsage,
  grants: readonly DeviceGrant[],
): string | undefined {
  const after = new DeviceUsage(before).add(grants);
  let left: Map<string, bigint> | undefined;
  for (const grant of grants) {
    const key = deviceKey(grant);
    const device = inventory.devices.find((it) => it.key === key);
    if (!device) return `the node cannot reach a device ${key}`;
    if (grant.gpuIndex !== undefined && grant.gpuIndex !== device.gpu?.index)
      return `device ${key} is not GPU ${grant.gpuIndex}`;
    if (grant.adminAccess) continue;
    const fault = overuse(device, grant, after.of(key));
    if (fault) return fault;
    if (isUsed(before.of(key))) continue;
    for (const { counter } of device.counters) {
      left ??= countersLeft(inventory, after);
      if ((left.get(counter) ?? 0n) < 0n)
        return `device ${key} needs more of counter ${counter} than is left`;
    }
  }
  return undefined;
}

/** Why `grants` cannot be taken from a bundle that holds `held`, of which other attempts have `inUse`. */
export function refusalWithin(
  held: readonly DeviceGrant[],
  inUse: readonly DeviceGrant[],
  grants: readonly DeviceGrant[],
): string | undefined {
  const owned = new DeviceUsage().add(held);
  const wanted = new DeviceUsage().add(inUse).add(grants);
  for (const grant of grants) {
    const key = deviceKey(grant);
    if (!held.some((it) => deviceKey(it) === key)) return `the bundle does not hold device ${key}`;
    if (grant.adminAccess) continue;
    const [limit, use] = [owned.of(key), wanted.of(key)];
    const fits = grant.consumed
      ? limit.sharers > 0 && [...use.consumed].every(([name, sum]) => sum <= (limit.consumed.get(name) ?? 0n))
      : use.millis <= limit.millis;
    if (!fits) return `the bundle has too little of device ${key} left`;
  }
  return undefined;
}
