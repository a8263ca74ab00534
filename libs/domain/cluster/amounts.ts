import { own, type Resources } from '#contracts';

export function nothingUsed(): Resources {
  return { cpuMillis: 0, memoryBytes: 0 };
}

/** The countable part of a demand. */
export function resourcesOf({ cpuMillis, memoryBytes, custom }: Resources): Resources {
  return custom ? { cpuMillis, memoryBytes, custom } : { cpuMillis, memoryBytes };
}

/** Changes `total` in place. Its `custom` is replaced, so a shallow copy of a total stays as it was. */
export function addTo(total: Resources, amount: Resources, sign: 1 | -1 = 1): void {
  total.cpuMillis += sign * amount.cpuMillis;
  total.memoryBytes += sign * amount.memoryBytes;
  if (!amount.custom) return;
  const sums = new Map(Object.entries(total.custom ?? {}));
  for (const [name, millis] of Object.entries(amount.custom))
    sums.set(name, (sums.get(name) ?? 0) + sign * millis);
  const left = [...sums].filter(([, millis]) => millis !== 0);
  if (left.length > 0) total.custom = Object.fromEntries(left);
  else delete total.custom;
}

/** The first resource of which `wanted` does not fit beside `used`: `cpu`, `memory` or a custom one's name. */
export function shortfall(capacity: Resources, used: Resources, wanted: Resources): string | undefined {
  if (used.cpuMillis + wanted.cpuMillis > capacity.cpuMillis) return 'cpu';
  if (used.memoryBytes + wanted.memoryBytes > capacity.memoryBytes) return 'memory';
  for (const name in wanted.custom) {
    if ((own(used.custom, name) ?? 0) + (wanted.custom[name] ?? 0) > (own(capacity.custom, name) ?? 0))
      return name;
  }
  return undefined;
}

export function covers(capacity: Resources, wanted: Resources): boolean {
  return shortfall(capacity, nothingUsed(), wanted) === undefined;
}
