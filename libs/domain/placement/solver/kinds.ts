import type { Demand } from '#contracts';

/** Bundles that ask for the same, and so can trade places. */
export interface Kind {
  readonly demand: Demand;
  readonly bundles: number[];
}

/** Equal for demands that ask for the same. */
export function demandKey({ cpuMillis, memoryBytes, custom, selector, gpu, claims }: Demand): string {
  const host = `${cpuMillis} ${memoryBytes}`;
  return custom || selector || gpu || claims ? host + JSON.stringify([custom, selector, gpu, claims]) : host;
}

const gpuMillis = ({ gpu }: Demand): number => (gpu ? gpu.count * gpu.shareMillis : 0);
const isPicky = ({ selector, claims, custom }: Demand): boolean => Boolean(selector ?? claims ?? custom);

/** The hardest to seat first: those that only some nodes suit, and then the largest. */
export function kindsOf(demands: readonly Demand[]): Kind[] {
  const kinds = new Map<string, Kind>();
  let kind: Kind | undefined;
  for (const [bundle, demand] of demands.entries()) {
    if (demand !== demands[bundle - 1] || !kind) {
      const key = demandKey(demand);
      kinds.set(key, (kind = kinds.get(key) ?? { demand, bundles: [] }));
    }
    kind.bundles.push(bundle);
  }
  const mostCpu = Math.max(1, ...demands.map((demand) => demand.cpuMillis));
  const mostMemory = Math.max(1, ...demands.map((demand) => demand.memoryBytes));
  const size = (demand: Demand): number => demand.cpuMillis / mostCpu + demand.memoryBytes / mostMemory;
  return [...kinds.values()].sort(
    ({ demand: a }, { demand: b }) =>
      Number(isPicky(b)) - Number(isPicky(a)) || gpuMillis(b) - gpuMillis(a) || size(b) - size(a),
  );
}

/** What a node must at least have to hold this many of the demand. */
export function timesOver(demand: Demand, copies: number): Demand {
  const { cpuMillis, memoryBytes, gpu } = demand;
  return {
    ...demand,
    cpuMillis: cpuMillis * copies,
    memoryBytes: memoryBytes * copies,
    ...(gpu?.shareMillis === 1000 && { gpu: { ...gpu, count: gpu.count * copies } }),
  };
}

export function totalOf(kinds: readonly Kind[], amount: 'cpuMillis' | 'memoryBytes'): number {
  return kinds.reduce((sum, { demand, bundles }) => sum + demand[amount] * bundles.length, 0);
}
