import type { Demand } from '#contracts';
import type { Group, Job } from '../../cluster/index.js';
import type { Purpose } from '../nodes/vacancy.js';
import { demandKey } from '../solver/kinds.js';
import type { Bundles } from '../solver/solve.js';

/** What one proposal must find room for. */
export interface Ask extends Bundles {
  /** Equal for asks that fit or fail together. */
  readonly key: string;
  readonly purpose: Purpose;
  /** Each demand once. */
  readonly distinct: readonly Demand[];
  /** The group, and perhaps the one bundle, that the tasks run inside. */
  readonly group?: string | undefined;
  readonly bundle?: number | undefined;
}

export function askOfJob({ spec }: Job, demand: Demand): Ask {
  const { gang, group, bundle } = spec;
  const size = gang ? spec.tasks : 1;
  const strategy = size > 1 && gang ? gang : 'STRICT_PACK';
  return {
    key: `${strategy} ${size} ${group ?? ''} ${bundle ?? ''} ${demandKey(demand)}`,
    purpose: 'task',
    strategy,
    demands: new Array<Demand>(size).fill(demand),
    distinct: [demand],
    group,
    bundle,
  };
}

export function askOfGroup({ id, strategy, bundles }: Group): Ask {
  const distinct = new Map<string, { demand: Demand; number: number }>();
  const missing = bundles
    .filter(({ node }) => !node)
    .map(({ demand }) => {
      const key = demandKey(demand);
      const known = distinct.get(key) ?? { demand, number: distinct.size };
      distinct.set(key, known);
      return known;
    });
  const survivors = bundles.flatMap(({ node }) => node?.name ?? []);
  const shape = `${[...distinct.keys()].join(';')} ${missing.map(({ number }) => number).join()}`;
  return {
    key: `bundles ${strategy} ${survivors.length > 0 ? `${id} ${survivors.join()}` : ''} ${shape}`,
    purpose: 'bundle',
    strategy,
    demands: missing.map(({ demand }) => demand),
    distinct: [...distinct.values()].map(({ demand }) => demand),
    survivors,
  };
}

export function hasClaims({ distinct }: Ask): boolean {
  return distinct.some(({ claims }) => claims);
}
