import { didYouMean } from '#contracts';
import type { PastNode } from '#domain/whatif';
import { expandHostList } from '../../slurm/host-list.js';
import { invalidAt } from '../invalid-at.js';
import { hasModel } from './fleet-editor.js';
import { nodePrice } from './node-flag.js';
import { MAX_NODES, shapeOf } from './nodes.js';

/** For `--price H100=30`, `--price 'cpu-[01-20]=2'`, and `--price 1` for the nodes that still have none. */
export function withPrices(nodes: readonly PastNode[], typed: readonly string[]): PastNode[] {
  const shapes = new Map(nodes.map((node) => [node.name, shapeOf(node)]));
  const namesOf = (which: string): string[] => {
    const listed = expandHostList(which, MAX_NODES);
    if (listed?.length && listed.every((name) => shapes.has(name))) return listed;
    const names = [...shapes].flatMap(([name, shape]) => (hasModel(shape, which) ? name : []));
    if (names.length > 0 && /[a-z0-9]/i.test(which)) return names;
    const unknown = listed?.find((name) => !shapes.has(name)) ?? which;
    const guess = didYouMean(
      unknown,
      new Set([...shapes].flatMap(([name, { gpus = [] }]) => [...gpus, name])),
    );
    throw invalidAt('--price', `"${unknown}" is neither a node nor a GPU model of the history${guess}`);
  };
  const prices = new Map<string, number>();
  let otherwise: number | undefined;
  for (const one of typed) {
    const at = one.lastIndexOf('=');
    const price = nodePrice.safeParse(one.slice(at + 1)).data;
    if (price === undefined)
      throw invalidAt('--price', `expected what a node costs an hour, as in 2.5 or H100=30, got "${one}"`);
    if (at < 0) otherwise = price;
    else for (const name of namesOf(one.slice(0, at))) prices.set(name, price);
  }
  return nodes.map((node) => ({
    ...node,
    pricePerHour: prices.get(node.name) ?? node.pricePerHour ?? otherwise,
  }));
}
