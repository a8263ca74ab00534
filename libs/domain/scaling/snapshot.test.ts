import fc from 'fast-check';
import { expect, it } from 'vitest';
import { emptyFleet, evolveFleet, restoreFleet, snapshotFleet } from './index.js';
import { TestFleet } from '../testing/fleet/index.js';

const types = new TestFleet().type('plain', { cpu: 1 }).type('gpu', { cpu: 8, gpu: 2 }).cluster.nodeTypes;
const reason = fc.constantFrom('one reason', 'another');
const instantMs = fc.option(fc.nat(), { nil: undefined });
const FIELDS = {
  requested: { reason },
  allocated: { providerId: fc.string() },
  running: {},
  draining: { reason, cause: fc.constantFrom('idle', 'notice', 'drained'), deadlineAtMs: instantMs },
  kept: { reason },
  terminating: { reason },
  terminated: {},
  failed: {
    reason,
    step: fc.constantFrom('launch', 'join'),
    retryAtMs: instantMs,
    backoffUntilMs: instantMs,
  },
};
const change = fc.oneof(
  ...Object.entries(FIELDS).map(([verb, fields]) =>
    fc.tuple(fc.constant(verb), fc.nat(4), fc.record(fields)),
  ),
);

function eventOf([verb, index, fields], at) {
  const spec = types.get(index % 2 ? 'gpu' : 'plain');
  const data = {
    instance: `i-${index}`,
    nodeType: spec.name,
    ...fields,
    ...(verb === 'requested' && { spec }),
  };
  return JSON.parse(JSON.stringify({ type: `instance.${verb}`, time: new Date(at * 1000), data }));
}

/** Whatever fields it finds, with each map in its order, which decides what is dropped first. */
const liveStateOf = (fleet) => Object.entries(fleet).map(([name, collection]) => [name, [...collection]]);

it('restores a fleet at any position, and it goes on as the one that never stopped', () => {
  fc.assert(
    fc.property(fc.array(fc.tuple(change, fc.boolean()), { minLength: 30, maxLength: 80 }), (history) => {
      const live = emptyFleet();
      let restored = emptyFleet();
      for (const [at, [next, restarts]] of history.entries()) {
        // All that can happen to a terminated instance is that it is terminated again.
        if (live.ended.has(`i-${next[1]}`) && next[0] !== 'terminating') continue;
        evolveFleet(live, eventOf(next, at));
        evolveFleet(restored, eventOf(next, at));
        if (!restarts) continue;
        restored = restoreFleet(snapshotFleet(restored));
        expect(liveStateOf(restored)).toEqual(liveStateOf(live));
      }
      expect(liveStateOf(restored)).toEqual(liveStateOf(live));
    }),
    { seed: 1, numRuns: 50 },
  );
});

it('discards a snapshot of another version', () => {
  expect(restoreFleet([JSON.stringify({ version: 1, instances: [] })])).toBeUndefined();
});
