import { type DeviceClass, DRA_API_VERSION, type NamedClaim, type ResourceSlice } from '#contracts';
import { sliceOf, times } from './builders.js';

const DRIVER = 'subset-sum.example.com';
const DEVICES = 64;
const WANTED = 24;
const WEIGHT = 2 ** 40;

export const SUBSET_SUM_CLASS: DeviceClass = {
  apiVersion: DRA_API_VERSION,
  kind: 'DeviceClass',
  metadata: { name: 'subset-sum' },
  spec: { selectors: [{ cel: { expression: `device.driver == "${DRIVER}"` } }] },
};

export const SUBSET_SUM_CLAIM: NamedClaim = {
  name: 'subset-sum',
  devices: { requests: [{ name: 'items', exactly: { deviceClassName: 'subset-sum', count: WANTED } }] },
};

/**
 * For tests of timeouts. On an `explosive` slice `SUBSET_SUM_CLAIM` is a subset sum: its devices must fill two
 * counters exactly, every device draws an even amount and the counters are odd. No two devices are alike, so
 * the search runs practically for ever. On an `easy` slice the claim is allocated at once.
 */
export function subsetSumSlice(node: string, mode: 'explosive' | 'easy', generation = 0): ResourceSlice {
  const counters = (a: number, b: number): Record<string, { value: number }> => ({
    a: { value: a },
    b: { value: b },
  });
  const devices = times(DEVICES, (at) => {
    const a = 2 + 2 * Number((BigInt(at + 1) ** 3n * 0x9e3779b97f4a7c15n) % BigInt(WEIGHT / 2 - 1));
    return {
      name: `item-${at}`,
      consumesCounters: [{ counterSet: 'sums', counters: counters(a, WEIGHT - a) }],
    };
  });
  const half = mode === 'easy' ? WANTED * WEIGHT + 1 : (WANTED * WEIGHT) / 2;
  const sharedCounters = [{ name: 'sums', counters: counters(half + 1, half - 1) }];
  return sliceOf(devices, sharedCounters, { driver: DRIVER, node, generation });
}
