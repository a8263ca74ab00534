import type { Demand } from '#contracts';
import { demandKey, type Purpose } from '../../fit/index.js';
import type { Work } from './work.js';

/** Tasks or bundles that ask for the same, whoever they belong to. */
export interface Want {
  readonly demand: Demand;
  readonly purpose: Purpose;
  count: number;
  /** In order: the first seats go to the first owner. */
  readonly owners: { readonly work: Work; readonly count: number }[];
}

/** `count` of a want. */
export interface Portion {
  readonly want: Want;
  readonly count: number;
}

export function wantsOf(works: readonly Work[]): Want[] {
  const byPurpose = { task: new Map<string, Want>(), bundle: new Map<string, Want>() };
  for (const work of works) {
    const { purpose } = work;
    for (const { demand, count } of work.parts) {
      const key = demandKey(demand);
      const want = byPurpose[purpose].get(key);
      if (!want) byPurpose[purpose].set(key, { demand, purpose, count, owners: [{ work, count }] });
      else {
        want.count += count;
        want.owners.push({ work, count });
      }
    }
  }
  return [...byPurpose.bundle.values(), ...byPurpose.task.values()];
}

export function gpuMillisOf({ gpu }: Demand): number {
  return gpu ? gpu.count * gpu.shareMillis : 0;
}

/** Whether only some kinds of node suit it. */
export function isPicky({ selector, claims, custom, gpu }: Demand): boolean {
  return Boolean(selector ?? claims ?? custom ?? gpu);
}

/** Those that few nodes suit go first, so that others do not take their room. */
export function hardestFirst({ demand: a }: Want, { demand: b }: Want): number {
  return (
    Number(isPicky(b)) - Number(isPicky(a)) ||
    gpuMillisOf(b) - gpuMillisOf(a) ||
    b.cpuMillis - a.cpuMillis ||
    b.memoryBytes - a.memoryBytes
  );
}
