import fc from 'fast-check';
import { expect, it } from 'vitest';
import { allocate, problemOfCase } from './index.js';
import { caseOf, DRIVER, sliceOf, where } from './testing/builders.js';
import { brokenRule, listedOn, subrequestsOf } from './testing/rules.js';

const upTo = (min, max) => fc.integer({ min, max });
const sometimes = (arbitrary, oneIn) =>
  fc.oneof({ weight: oneIn - 1, arbitrary: fc.constant(undefined) }, { weight: 1, arbitrary });
const list = (item, minLength, maxLength) => fc.array(item, { minLength, maxLength });
const counters = (max) =>
  fc.record(
    { x: fc.record({ value: upTo(1, max) }), y: fc.record({ value: upTo(1, max) }) },
    { noNullPrototype: true },
  );
const named = (prefix) => (items) => items.map((item, at) => ({ name: `${prefix}${at}`, ...item }));

const device = fc
  .tuple(
    upTo(0, 2),
    upTo(0, 2),
    sometimes(fc.tuple(upTo(0, 1), counters(2)), 2),
    sometimes(upTo(2, 5), 5),
    sometimes(fc.constant(true), 15),
  )
  .map(([a, b, draw, capacity, tainted]) => ({
    attributes: { a: { int: a }, b: { int: b } },
    consumesCounters: draw && [{ counterSet: `s${draw[0]}`, counters: draw[1] }],
    ...(capacity && {
      allowMultipleAllocations: true,
      capacity: { size: { value: capacity, requestPolicy: { default: 2 } } },
    }),
    taints: tainted && [{ key: 'broken', effect: 'NoSchedule' }],
  }));

/** Copies are interchangeable, which is where symmetry could go wrong. */
const devices = list(fc.tuple(device, upTo(1, 2)), 3, 6).map((all) =>
  all.flatMap(([it, copies]) => Array(copies).fill(it)).slice(0, 8),
);

const wanted = fc
  .tuple(upTo(1, 2), sometimes(upTo(0, 2), 2), sometimes(upTo(1, 3), 10), fc.boolean())
  .map(([count, not, size, tolerant]) => ({
    deviceClassName: 'any',
    count,
    ...(not !== undefined && where(`@.a != ${not}`)),
    capacity: size && { requests: { size } },
    tolerations: tolerant ? [{ operator: 'Exists' }] : [],
  }));

const request = fc.oneof(
  { weight: 6, arbitrary: wanted.map((exactly) => ({ exactly })) },
  { weight: 1, arbitrary: wanted.map((it) => ({ exactly: { ...it, adminAccess: true } })) },
  { weight: 3, arbitrary: list(wanted, 2, 3).map((all) => ({ firstAvailable: named('s')(all) })) },
);

const constraint = fc
  .tuple(fc.constantFrom('matchAttribute', 'distinctAttribute'), fc.constantFrom('a', 'b'), upTo(0, 2))
  .map(([kind, attribute, scope]) => (requests) => ({
    [kind]: `${DRIVER}/${attribute}`,
    requests: [[], ['r0'], [requests[0].exactly ? 'r0' : 'r0/s0']][scope],
  }));

const claim = fc
  .tuple(list(request, 1, 2), list(constraint, 0, 2), upTo(1, 2))
  .map(([requests, constraints, copies]) =>
    Array(copies).fill({
      requests: named('r')(requests),
      constraints: constraints.map((make) => make(requests)),
    }),
  );

/** Tries every set of devices for each pick, adding one device at a time while no rule is broken. */
function completes(world, picks, results = [], rest = listedOn(world)) {
  if (picks.length === 0) return true;
  const [{ claim, request, count }, ...later] = picks;
  if (count === 0) return completes(world, later, results);
  return rest.some((it, at) => {
    const more = [...results, { ...it, claim, request }];
    const remaining = [{ claim, request, count: count - 1 }, ...later];
    return !brokenRule(world, more) && completes(world, remaining, more, rest.slice(at + 1));
  });
}

/** The first choice of subrequests, in order of preference, for which any set of devices is lawful. */
function bruteForce(world, picks = []) {
  const requests = world.claims.flatMap((it) =>
    subrequestsOf(it).map((subrequests) => ({ claim: it.name, subrequests })),
  );
  if (!completes(world, picks)) return undefined;
  if (picks.length === requests.length) return picks;
  const { claim, subrequests } = requests[picks.length];
  for (const [request, { count }] of subrequests) {
    const found = bruteForce(world, [...picks, { claim, request, count }]);
    if (found) return found;
  }
  return undefined;
}

/** Claims that each need one value of an attribute, which is where the bin-packing bounds apply. */
const packing = list(
  list(wanted, 1, 2).map((all) => [
    {
      requests: named('r')(all.map((it) => ({ exactly: { ...it, capacity: undefined } }))),
      constraints: [{ matchAttribute: `${DRIVER}/b` }],
    },
  ]),
  2,
  3,
);
const twoBins = list(device, 7, 9).map((all) =>
  all.map(({ attributes, consumesCounters }) => ({
    attributes: { ...attributes, b: { int: attributes.b.int % 2 } },
    consumesCounters,
  })),
);

it.each([
  ['every feature', devices, list(claim, 1, 2)],
  ['bin packing', twoBins, packing],
])(
  'finds a lawful allocation with the best subrequests exactly when brute force does: %s',
  (_, inventory, demand) => {
    const verdicts = { allocated: 0, unschedulable: 0 };
    const property = fc.property(
      inventory,
      list(counters(5), 2, 2),
      demand,
      sometimes(upTo(0, 2), 3),
      (specs, sets, groups, held) => {
        const slice = sliceOf(specs, named('s')(sets.map((it) => ({ counters: it }))));
        const claims = groups
          .flat()
          .filter((_, at, all) => all.slice(0, at + 1).flatMap((it) => it.requests).length <= 4);
        const allocated = held === undefined ? [] : [{ driver: DRIVER, pool: 'n', device: `d${held}` }];
        const world = {
          node: 'n',
          slices: [slice],
          allocated,
          claims: named('c')(claims.map((it) => ({ devices: it }))),
          selects: ({ selectors }, { spec }) =>
            !selectors?.[0].cel.expression.endsWith(`!= ${spec.attributes.a.int}`),
        };
        const { verdict, grants = [] } = allocate(problemOfCase({ ...caseOf(slice, claims), allocated }));
        const best = bruteForce(world);
        verdicts[verdict]++;
        expect(verdict).toBe(best ? 'allocated' : 'unschedulable');
        expect(grants.map((it) => `${it.claim} ${it.request}`)).toEqual(
          (best ?? []).flatMap((it) => Array(it.count).fill(`${it.claim} ${it.request}`)),
        );
        expect(brokenRule(world, grants)).toBeUndefined();
      },
    );
    fc.assert(property, { seed: 1, numRuns: 200 });
    expect(Math.min(verdicts.allocated, verdicts.unschedulable)).toBeGreaterThan(30);
  },
  180_000,
);
