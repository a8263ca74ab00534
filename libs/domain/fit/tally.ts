// One sentence on what many nodes say to a demand, for `berth why`, the autoscaler and the warning at submission.
import { counted, formatList, type Demand } from '#contracts';
import { type Cause, wordingOf } from './filters.js';
import type { NodeInfo } from './node-info.js';
import type { Phrase } from './phrases.js';
import type { PlacementRequest } from './solver.js';

/** A selector can give each node a reason of its own. */
const MAX_PHRASES = 6;

export interface Verdict {
  readonly node: NodeInfo;
  /** Undefined when it has room. */
  readonly cause: Cause | undefined;
}

function everyOne(count: number, noun: string): string {
  return count === 1 ? `the only ${noun}` : count === 2 ? `both ${noun}s` : `all ${counted(count, noun)}`;
}

/**
 * Such as "of 12 nodes, 9 have less than 8Gi of memory free and 3 are draining". Of nodes that are imagined
 * empty, it also says what they have.
 */
export function tally(
  verdicts: readonly Verdict[],
  demand: Demand,
  { noun, emptied = false }: { noun: string; emptied?: boolean },
): string {
  const groups = new Map<string, { phrase: Phrase; nodes: NodeInfo[] }>();
  for (const { node, cause } of verdicts) {
    const phrase = wordingOf(cause)(node, demand, emptied);
    const group = groups.get(phrase.one) ?? { phrase, nodes: [] };
    groups.set(phrase.one, group);
    group.nodes.push(node);
  }
  const parts = [...groups.values()]
    .sort((a, b) => b.nodes.length - a.nodes.length || a.phrase.one.localeCompare(b.phrase.one, 'en'))
    .slice(0, MAX_PHRASES)
    .map(({ phrase, nodes }) => {
      const instead = emptied && phrase.instead?.(nodes);
      const text = nodes.length === 1 ? phrase.one : phrase.several;
      return { count: nodes.length, text: instead ? `${text} (${instead})` : text };
    });
  if (parts.length <= 1)
    return parts[0] ? `${everyOne(verdicts.length, noun)} ${parts[0].text}` : `there are no ${noun}s`;
  const clauses = parts.map(({ count, text }) => `${count} ${text}`);
  const rest = parts.reduce((left, { count }) => left - count, verdicts.length);
  if (rest > 0) clauses.push(`${rest} cannot take it for other reasons`);
  return `of ${counted(verdicts.length, noun)}, ${formatList(clauses, 'and', Infinity)}`;
}

/** What a gang or group needs beyond room for each member, to go before a tally. */
export function needOf({ demands: { length }, purpose, strategy }: PlacementRequest): string {
  if (length === 1) return '';
  const what = counted(length, purpose);
  if (strategy === 'STRICT_SPREAD') return `it needs ${length} distinct nodes; `;
  return strategy === 'STRICT_PACK'
    ? `it needs one node for all ${what}; `
    : `it needs room for ${what} at once; `;
}
