import fc from 'fast-check';
import { expect, it } from 'vitest';
import { TestLedger } from '../../testing/index.js';
import { snapshotOf } from '../snapshot.js';
import { IndexRanges } from './index-ranges.js';

const statesOf = (ledger, job) => {
  const { spec, tasks } = ledger.cluster.jobs.get(job);
  return Array.from({ length: spec.tasks }, (_, task) => tasks.stateOf(task));
};

it('holds the same indexes as a plain set, in the fewest ranges', () => {
  const property = fc.property(fc.array(fc.nat(15), { maxLength: 60, size: 'max' }), (toggles) => {
    const [ranges, set] = [new IndexRanges(), new Set<number>()];
    for (const index of toggles) {
      expect(ranges.delete(index)).toBe(set.has(index));
      if (set.delete(index)) continue;
      ranges.add(index, index + 1);
      set.add(index);
    }
    expect([ranges.size, [...ranges]]).toEqual([set.size, [...set].sort((a, b) => a - b)]);
    expect([...ranges.ranges()]).toHaveLength([...set].filter((index) => !set.has(index - 1)).length);
  });
  fc.assert(property, { seed: 1, numRuns: 300 });
});

it("tells any task's state, also after a restart", () => {
  const ledger = new TestLedger();
  ledger.join('a', { cpu: 8 });
  const job = ledger.submit({ array: 6, memory: '1Gi' });
  const attempts = Array.from({ length: 5 }, () => ledger.start(job, 'a')[0]);
  ledger.end(attempts[3], { exitCode: 1 });
  ledger.end(attempts[2], { reason: 'OOM' });
  ledger.end(attempts[0]);
  ledger.end(attempts[4], { exitCode: 2 });
  ledger.restart();
  expect(statesOf(ledger, job)).toEqual(['succeeded', 'running', 'waiting', 'failed', 'failed', 'waiting']);
  expect(ledger.cluster.jobs.get(job).tasks.stateOf(6)).toBeUndefined();
  ledger.cancel(job);
  expect(statesOf(ledger, job)).toEqual([
    'succeeded',
    'running',
    'cancelled',
    'failed',
    'failed',
    'cancelled',
  ]);
});

it("counts a gang's member as running until the last has ended", () => {
  const ledger = new TestLedger();
  ledger.join('a');
  const job = ledger.submit({ gang: 2, retries: 1 });
  const [first, second] = ledger.start(job, 'a', 'a');
  ledger.end(first, { exitCode: 1 });
  expect(statesOf(ledger, job)).toEqual(['running', 'running']);
  ledger.end(second, { reason: 'STOPPED' });
  expect(statesOf(ledger, job)).toEqual(['waiting', 'waiting']);
});

it('stays small for an array of a million, as its tasks come and go', () => {
  const ledger = new TestLedger();
  ledger.join('a');
  const job = ledger.submit({ array: 1_000_000 });
  const sizeBefore = snapshotOf(ledger.cluster).join().length;
  for (let task = 0; task < 2000; task++)
    ledger.end(ledger.place(job, 'a')[0], { exitCode: task === 7 ? 1 : 0 });
  expect(snapshotOf(ledger.cluster).join().length).toBeLessThan(sizeBefore + 400);
  const { tasks } = ledger.cluster.jobs.get(job);
  expect([7, 1999, 999_999].map((task) => tasks.stateOf(task))).toEqual(['failed', 'succeeded', 'waiting']);
});
