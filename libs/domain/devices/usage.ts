import { amountOf, type DeviceGrant } from '#contracts';
import { deviceKey } from './device.js';

export const WHOLE_MILLIS = 1000;

/** What the grants of one device add up to. Never changed, so it can be handed out. */
export interface DeviceUse {
  /** Thousandths held, whole or in fractions. */
  readonly millis: number;
  /** How many grants share the device by its capacities. */
  readonly sharers: number;
  readonly consumed: ReadonlyMap<string, bigint>;
}

export const UNUSED: DeviceUse = { millis: 0, sharers: 0, consumed: new Map() };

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
 * withdrawn or republished. With a `base`, it is a trial on top of that one.
 */
export class Usage {
  private readonly uses = new Map<string, DeviceUse>();

  constructor(private readonly base?: Usage) {}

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
