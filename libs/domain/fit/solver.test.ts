import type { Demand, Strategy } from '#contracts';
import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { type NodeInfo, nodeList, NodeTransaction, placeAll } from './index.js';

const STRATEGIES: Strategy[] = ['PACK', 'SPREAD', 'STRICT_PACK', 'STRICT_SPREAD'];

const node = (name: string, cores: number, zone = 'a', memoryBytes = 100): NodeInfo => ({
  name,
  labels: { zone },
  free: { cpuMillis: cores * 1000, memoryBytes },
  freeTasks: 100,
  gpus: [],
});
const bundle = (cores: number, zone?: string, memoryBytes = 0): Demand => ({
  cpuMillis: cores * 1000,
  memoryBytes,
  ...(zone && { selector: [{ key: 'zone', operator: 'in', values: [zone] }] }),
});
const nodesOf = (count: number, cores: number) =>
  Array.from({ length: count }, (_, at) => node(`n${at}`, cores));
const copies = (count: number, demand: Demand) => Array<Demand>(count).fill(demand);

function run(nodes: NodeInfo[], strategy: Strategy, demands: Demand[], survivors: string[] = []) {
  const transaction = new NodeTransaction(nodeList(nodes), demands, { purpose: 'bundle' });
  const placements = placeAll(transaction, { purpose: 'bundle', strategy, demands, survivors });
  if (typeof placements === 'string') expect(transaction.changed.size).toBe(0);
  return {
    chosen: typeof placements === 'string' ? placements : placements.map((placement) => placement.node),
    steps: transaction.steps,
  };
}
const place = (...args: Parameters<typeof run>) => run(...args).chosen;

describe('the solver', () => {
  it.each(['PACK', 'SPREAD'] as const)('places 3, 2 and 2 cores on nodes of 4 and 3 under %s', (strategy) => {
    const chosen = place([node('big', 4), node('small', 3)], strategy, [bundle(3), bundle(2), bundle(2)]);
    expect(chosen).toEqual(['small', 'big', 'big']);
  });

  it('leaves the big node to the bundle that is pinned to it', () => {
    const chosen = place([node('big', 4, 'b'), node('small', 3)], 'STRICT_SPREAD', [
      bundle(2),
      bundle(1, 'b'),
    ]);
    expect(chosen).toEqual(['small', 'big']);
  });

  it('packs onto few nodes and spreads onto many', () => {
    const nodes = [node('a', 1), node('b', 1), node('c', 4), node('d', 4)];
    expect(new Set(place(nodes, 'PACK', copies(6, bundle(1)))).size).toBe(2);
    expect([...place(nodes, 'SPREAD', copies(6, bundle(1)))].sort().join('')).toBe('abccdd');
  });

  it('repairs beside the survivors under PACK, and away from them under SPREAD', () => {
    expect(place(nodesOf(2, 4), 'PACK', [bundle(1)], ['n1'])).toEqual(['n1']);
    expect(place(nodesOf(2, 4), 'SPREAD', [bundle(1)], ['n0'])).toEqual(['n1']);
    expect(place(nodesOf(1, 4), 'STRICT_SPREAD', [bundle(1)], ['n0'])).toBe('impossible');
  });

  it('proves at once that 1,001 bundles do not fit on 1,000 nodes', () => {
    for (const strategy of STRATEGIES) {
      const { chosen, steps } = run(nodesOf(1000, 1), strategy, copies(1001, bundle(1)));
      expect(chosen).toBe('impossible');
      expect(steps).toBeLessThan(10_000);
    }
  });

  it('does not permute equal bundles or equal nodes', () => {
    const demands = [...copies(12, bundle(3)), ...copies(13, bundle(2))];
    expect(place(nodesOf(16, 4), 'PACK', demands)).toBe('impossible');
  });

  it('gives up on a search that explodes', () => {
    const nodes = Array.from({ length: 30 }, (_, at) => node(`n${at}`, 100 + at / 8));
    const demands = Array.from({ length: 61 }, (_, at) => bundle(36 + at / 8));
    const { chosen, steps } = run(nodes, 'PACK', demands);
    expect(chosen).toBe('gave-up');
    expect(steps).toBeLessThan(200_000);
  });

  it.each(['PACK', 'SPREAD', 'STRICT_SPREAD'] as const)(
    'takes few steps for each bundle under %s',
    (strategy) => {
      const nodes = nodesOf(10_000, 4);
      const many = run(nodes, strategy, [...copies(2048, bundle(1)), ...copies(2048, bundle(3))]);
      expect(many.chosen).toHaveLength(4096);
      expect(many.steps).toBeLessThan(10 * 4096);
      expect(run(nodes, strategy, [bundle(1)]).steps).toBeLessThan(10);
    },
  );

  it('finds a lawful solution exactly when brute force does', () => {
    const zone = fc.constantFrom('a', 'b');
    const size = (max: number) => fc.integer({ min: 1, max });
    const cluster = fc
      .array(fc.tuple(size(7), zone, size(7)), { minLength: 1, maxLength: 4 })
      .map((rows) => rows.map((row, at) => node(`n${at}`, ...row)));
    const group = fc
      .array(fc.tuple(size(4), fc.constantFrom(undefined, undefined, undefined, 'a', 'b'), size(3)), {
        minLength: 1,
        maxLength: 6,
      })
      .map((rows) => rows.map((row) => bundle(...row)));
    const property = fc.property(
      cluster,
      group,
      fc.constantFrom(...STRATEGIES),
      fc.constantFrom([], [], ['n0']),
      (nodes, demands, strategy, survivors: string[]) => {
        const lawful = (chosen: string[]) => {
          const used = new Set([...chosen, ...survivors]).size;
          if (strategy === 'STRICT_PACK' && used > 1) return false;
          if (strategy === 'STRICT_SPREAD' && used < chosen.length + survivors.length) return false;
          return nodes.every(({ name, free, labels }) => {
            const here = demands.filter((_, at) => chosen[at] === name);
            return (
              here.every(({ selector }) => !selector || selector[0]!.values[0] === labels.zone) &&
              here.reduce((sum, it) => sum + it.cpuMillis, 0) <= free.cpuMillis &&
              here.reduce((sum, it) => sum + it.memoryBytes, 0) <= free.memoryBytes
            );
          });
        };
        const exists = (chosen: string[]): boolean =>
          lawful(chosen) &&
          (chosen.length === demands.length || nodes.some((it) => exists([...chosen, it.name])));
        const chosen = place(nodes, strategy, demands, survivors);
        if (exists([]))
          expect(Array.isArray(chosen) && chosen.length === demands.length && lawful(chosen)).toBe(true);
        else expect(chosen).toBe('impossible');
      },
    );
    fc.assert(property, { seed: 3, numRuns: 3000 });
  });
});
