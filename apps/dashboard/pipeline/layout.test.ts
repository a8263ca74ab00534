import { expect, it } from 'vitest';
import type { GraphJob } from '#contracts';
import { BOX, layOut } from './layout.js';

const job = (id: string, ...after: string[]): GraphJob => ({ id, dependencies: { after } });

it('puts a diamond in layers, and leads a long edge around the boxes between', () => {
  const { centres, edges } = layOut([job('a'), job('b', 'a'), job('c', 'a'), job('d', 'b', 'c', 'a')]);
  const [a, b, c, d] = [...centres.values()];
  expect([a!.x < b!.x, b!.x === c!.x, c!.x < d!.x]).toEqual([true, true, true]);
  expect(Math.abs(b!.y - c!.y)).toBeGreaterThan(BOX.height);
  const [, enters, leaves] = edges.find(({ parent, dependent }) => parent + dependent === 'ad')!.points;
  expect([enters!.x, leaves!.x]).toEqual([b!.x - BOX.width / 2, b!.x + BOX.width / 2]);
  for (const { y } of [b!, c!]) expect(Math.abs(enters!.y - y)).toBeGreaterThan(BOX.height / 2);
});

it('draws every edge of the longest chain forwards, though each job also depends on the first', () => {
  const chain = Array.from({ length: 199 }, (_, at) => job(`j${at + 1}`, ...new Set([`j${at}`, 'j0'])));
  const { edges } = layOut([job('j0'), ...chain]);
  expect(edges.filter(({ points }) => points[0]!.x < points.at(-1)!.x)).toHaveLength(397);
});
