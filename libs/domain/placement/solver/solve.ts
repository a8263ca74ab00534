import type { Demand, Strategy } from '#contracts';
import { backtrack } from './backtrack.js';
import { isHopeless } from './bounds.js';
import { type Kind, kindsOf } from './kinds.js';
import { match } from './matching.js';
import { onOneNode } from './one-node.js';
import { roundRobin } from './round-robin.js';
import { type Choice, type Solution, type Trial, undoAll } from './trial.js';

const SEARCH_STEPS = 50_000;

/** Bundles, or the members of a gang, that need nodes all at once. */
export interface Bundles {
  readonly strategy: Strategy;
  readonly demands: readonly Demand[];
  /** In a repair, the node of each bundle that stays where it is. */
  readonly survivors?: readonly string[];
}

function search(trial: Trial, kinds: Kind[], survivors: readonly string[], mostPerNode: number): Solution {
  const firstFit = backtrack(trial, kinds, survivors, { mostPerNode, steps: 0 });
  if (firstFit !== 'gave-up') return firstFit;
  if (isHopeless(trial, kinds)) return 'impossible';
  return backtrack(trial, kinds, survivors, { mostPerNode, steps: SEARCH_STEPS });
}

/** Bundles on different nodes can still clash, over a device that both nodes reach. */
function takeMatched(trial: Trial, demands: readonly Demand[], choices: Choice[]): Choice[] | undefined {
  const clash = choices.findIndex(({ bundle, node }) => {
    const demand = demands[bundle];
    return !demand || !trial.take(node, demand);
  });
  undoAll(trial, clash);
  return clash < 0 ? choices : undefined;
}

/** Finds a node for every bundle, or for none. */
export function solve(trial: Trial, { strategy, demands, survivors = [] }: Bundles): Solution {
  const kinds = kindsOf(demands);
  switch (strategy) {
    case 'STRICT_PACK':
      return onOneNode(trial, kinds, survivors);
    case 'PACK': {
      const together = onOneNode(trial, kinds, survivors);
      return Array.isArray(together) ? together : search(trial, kinds, survivors, Infinity);
    }
    case 'STRICT_SPREAD': {
      const matched = match(trial, kinds, survivors);
      if (!matched) return 'impossible';
      return takeMatched(trial, demands, matched) ?? search(trial, kinds, survivors, 1);
    }
    case 'SPREAD': {
      const matched = match(trial, kinds, survivors);
      return (
        (matched && takeMatched(trial, demands, matched)) ??
        roundRobin(trial, kinds, survivors) ??
        search(trial, kinds, survivors, Infinity)
      );
    }
  }
}
