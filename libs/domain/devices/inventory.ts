import type { Device, DeviceNode } from './device.js';
import { type Pool, selectionsOf } from './pool.js';
import { reaches } from './reach.js';

/** The devices that one node can reach. */
export interface Inventory {
  /** A fingerprint, to be compared only for equality; 0 when the node reaches nothing. */
  readonly version: number;
  readonly devices: readonly Device[];
  /** Every device of those pools that draws on a counter, whether or not this node reaches it. */
  readonly partitions: readonly Device[];
  /** Why pools that the node could reach are unusable. */
  readonly faults: readonly string[];
}

export const EMPTY_INVENTORY: Inventory = { version: 0, devices: [], partitions: [], faults: [] };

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
  const devices = pools.flatMap((pool) =>
    pool.devices.filter((_, at) => reaches(node, pool.selections[at] ?? {})),
  );
  const publications = pools.flatMap(({ slices }) =>
    slices.map(({ source, version }) => `${source}@${version}`),
  );
  return {
    version: fingerprint([...publications, ...devices.map(({ key }) => key)].join()),
    devices,
    partitions: pools.flatMap((pool) => pool.devices.filter(({ draws }) => draws.length > 0)),
    faults: pools.flatMap(({ fault }) => fault ?? []),
  };
}
