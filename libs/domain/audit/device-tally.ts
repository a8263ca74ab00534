import { amountOf, type DeviceGrant } from '#contracts';

export const keyOf = ({ driver, pool, device }: Pick<DeviceGrant, 'driver' | 'pool' | 'device'>): string =>
  `${driver}/${pool}/${device}`;

/** The grants that are live, by device. Admin access takes nothing. */
export class DeviceTally {
  private readonly grants = new Map<string, Set<DeviceGrant>>();

  add(grants: readonly DeviceGrant[], sign: 1 | -1): void {
    for (const grant of grants) {
      if (grant.adminAccess) continue;
      const key = keyOf(grant);
      const held = this.grants.get(key) ?? new Set();
      if (sign > 0) this.grants.set(key, held.add(grant));
      else if (held.delete(grant) && held.size === 0) this.grants.delete(key);
    }
  }

  on(key: string): DeviceGrant[] {
    return [...(this.grants.get(key) ?? [])];
  }
}

/** Thousandths of a device, held whole or in fractions. */
export function millisOf(grants: readonly DeviceGrant[]): number {
  return grants.reduce((sum, { consumed, shareMillis = 1000 }) => sum + (consumed ? 0 : shareMillis), 0);
}

export function consumptionOf(grants: readonly DeviceGrant[]): Map<string, bigint> {
  const sums = new Map<string, bigint>();
  for (const { consumed = {} } of grants)
    for (const [name, amount] of Object.entries(consumed))
      sums.set(name, (sums.get(name) ?? 0n) + amountOf(amount));
  return sums;
}

/** The first grant that takes more of its device, together with the others, than the bundle holds. */
export function beyondBundle(
  held: readonly DeviceGrant[],
  used: DeviceTally,
  grants: readonly DeviceGrant[],
): DeviceGrant | undefined {
  return grants.find((grant) => {
    const [limit, use] = [held.filter((it) => keyOf(it) === keyOf(grant)), used.on(keyOf(grant))];
    const limits = consumptionOf(limit);
    return (
      limit.length === 0 ||
      millisOf(use) > millisOf(limit) ||
      [...consumptionOf(use)].some(([name, sum]) => sum > (limits.get(name) ?? 0n))
    );
  });
}
