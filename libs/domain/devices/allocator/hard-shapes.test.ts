import { expect, it } from 'vitest';
import { allocate, problemOfCase } from './index.js';
import { caseOf, DRIVER, sliceOf, times, where } from './testing/builders.js';

const want = (count, more = {}) => ({ deviceClassName: 'any', count, ...more });
const claim = (requests, ...constraints) => ({
  requests: requests.map((it, at) =>
    Array.isArray(it)
      ? { name: `r${at}`, firstAvailable: it.map((option, rank) => ({ name: `s${rank}`, ...option })) }
      : { name: `r${at}`, exactly: it },
  ),
  constraints,
});
const match = (name) => ({ matchAttribute: `${DRIVER}/${name}` });
const distinct = (name) => ({ distinctAttribute: `${DRIVER}/${name}` });
const mapValues = (object, map) =>
  Object.fromEntries(Object.entries(object).map(([key, it]) => [key, map(it)]));
const having = (values) => ({ attributes: mapValues(values, (int) => ({ int })) });
const amounts = (values) => mapValues(values, (value) => ({ value }));
const switches = (count, size) =>
  sliceOf(times(count * size, (at) => having({ switch: at % count, index: at })));

/** Each parent lists these partitions, as [size, what it draws]. */
const partitioned = (parents, totals, partitions) =>
  sliceOf(
    times(parents, (parent) =>
      partitions.map(([size, draws]) => ({
        ...having({ parent, size }),
        consumesCounters: [{ counterSet: `p${parent}`, counters: amounts(draws) }],
      })),
    ).flat(),
    times(parents, (parent) => ({ name: `p${parent}`, counters: amounts(totals) })),
  );
const sized = (parents, memory, listed) =>
  partitioned(
    parents,
    { memory },
    Object.entries(listed).flatMap(([size, count]) => times(count, () => [+size, { memory: +size }])),
  );
const slots = (start, count) => Object.fromEntries(times(count, (at) => [`slot${start + at}`, 1]));
const mig = (parents) =>
  partitioned(parents, { ...slots(0, 8), compute: 7 }, [
    ...times(7, (at) => [1, { ...slots(at, 1), compute: 1 }]),
    ...times(3, (at) => [2, { ...slots(2 * at, 2), compute: 2 }]),
    ...times(2, (at) => [3, { ...slots(4 * at, 4), compute: 3 }]),
    [4, { ...slots(0, 4), compute: 4 }],
    [7, { ...slots(0, 8), compute: 7 }],
  ]);
const of = (count, size) => want(count, where(`@.size == ${size}`));
const links = (count) =>
  sliceOf(times(count, () => ({ allowMultipleAllocations: true, capacity: amounts({ rate: 100 }) })));
const rate = (amount) => want(1, { capacity: { requests: { rate: amount } } });
const onOneSwitch = (count) => claim([want(count)], match('switch'));

it.each([
  ['claims that leave a gap on every switch', switches(8, 7), times(17, () => onOneSwitch(3)), false],
  ['claims that just fit their switches', switches(8, 7), times(16, () => onOneSwitch(3)), true],
  ['one claim too many for large switches', switches(8, 15), times(9, () => onOneSwitch(8)), false],
  [
    'switches of unlike sizes',
    sliceOf(times(8, (id) => times(8 + id, () => having({ switch: id }))).flat()),
    times(9, () => onOneSwitch(8)),
    false,
  ],
  ['claims of unlike sizes', switches(8, 15), times(9, (at) => onOneSwitch(8 + (at % 7))), false],
  [
    'claims of two sizes that pack tightly',
    switches(6, 7),
    [...times(6, () => onOneSwitch(3)), ...times(6, () => onOneSwitch(4))],
    true,
  ],
  ['two requests on one switch', switches(8, 15), [claim([want(8), want(8)], match('switch'))], false],
  [
    'two matched attributes',
    sliceOf(times(128, (at) => having({ a: at % 4, b: at >> 5 }))),
    [claim([want(9)], match('a'), match('b'))],
    false,
  ],
  ['too few distinct values', switches(15, 8), [claim([want(8), want(8)], distinct('switch'))], false],
  [
    'two distinct attributes',
    sliceOf(
      times(24, (at) => having(at < 12 ? { a: at % 6, b: at >> 1 } : { a: at, b: at % 3 })).concat(
        times(24, (at) => having({ a: at % 3, b: 50 + at })),
      ),
    ),
    [claim([want(11)], distinct('a'), distinct('b'))],
    false,
  ],
  [
    'distinct values for many claims',
    switches(10, 6),
    times(6, () => claim([want(10)], distinct('switch'))),
    true,
  ],
  [
    'a ring of overlapping requests',
    switches(16, 4),
    times(16, (at) => claim([want(at ? 4 : 5, where(`@.switch in [${at}, ${(at + 1) % 16}]`))])),
    false,
  ],
  [
    'fallbacks that cannot all be had',
    switches(2, 15),
    [claim(times(15, () => times(2, (at) => want(2, where(`@.switch == ${at}`)))))],
    false,
  ],
  [
    'fallbacks that a later claim forces',
    switches(1, 40),
    [claim(times(10, () => times(8, (at) => want(8 - at)))), claim([want(25)])],
    true,
  ],
  [
    'fallbacks over many models',
    switches(6, 3),
    times(7, () => claim([times(6, (at) => want(2, where(`@.switch == ${at}`)))])),
    false,
  ],
  [
    'fallbacks under constraints',
    switches(6, 7),
    times(13, () => claim([[want(4), want(3)]], match('switch'))),
    false,
  ],
  ['counters short over several claims', sized(8, 4, { 1: 7 }), times(11, () => claim([want(3)])), false],
  ['partitions that waste a remainder', sized(8, 8, { 3: 4, 1: 4 }), [claim([of(17, 3), of(2, 1)])], false],
  ['two sizes that exclude each other', sized(8, 8, { 5: 2, 4: 3 }), [claim([of(5, 5), of(7, 4)])], false],
  ['two sizes that pack tightly', sized(8, 7, { 3: 3, 2: 4 }), [claim([of(16, 2), of(8, 3)])], true],
  [
    'claims within one parent',
    sized(8, 5, { 1: 8 }),
    times(9, () => claim([want(3)], match('parent'))),
    false,
  ],
  ['placed partitions that fit', mig(8), [claim([of(8, 1), of(8, 2), of(8, 3)])], true],
  ['placed partitions, one too many', mig(8), [claim([of(9, 1), of(8, 2), of(8, 4)])], false],
  ['placed partitions that overlap', mig(8), [claim([of(8, 4), of(5, 3), of(4, 2)])], false],
  ['any partitions, one too many', mig(4), [claim([want(29)])], false],
  ['any partitions that just fit', mig(4), [claim([want(28)])], true],
  ['shares that waste a remainder', links(10), [claim(times(21, (at) => rate(34 + (at % 5))))], false],
  [
    'shares that pack tightly',
    links(10),
    [claim([...times(10, () => rate(40)), ...times(10, () => rate(60))])],
    true,
  ],
  [
    'shares that exclude each other',
    links(10),
    [claim([...times(6, () => rate(70)), ...times(9, () => rate(35))])],
    false,
  ],
])('settles %s', (_, slice, claims, fits) => {
  const { verdict } = allocate(problemOfCase(caseOf(slice, claims)), { maxSteps: 200_000 });
  expect(verdict).toBe(fits ? 'allocated' : 'unschedulable');
});
