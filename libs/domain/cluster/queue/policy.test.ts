import { expect, it } from 'vitest';
import { TestLedger, TestPlanner } from '../../testing/index.js';
import { pendingOf, pendingWithout } from './pending.js';
import { comparePending } from './order.js';
import { gateOf } from './policy.js';

const allPending = ({ cluster }) =>
  [...cluster.jobs.values(), ...cluster.groups.values()].flatMap((owner) => pendingOf(cluster, owner));
const sizes = (pending) =>
  pending.map(({ request, count }) => [request.demands.map((it) => it.memoryBytes / 2 ** 30), count]);

it('orders repairs by age alone, and then all else by priority and age', () => {
  const ledger = new TestLedger();
  ledger.join('a');
  const [old, urgent] = [ledger.submit(), ledger.submit({ priority: 9 })];
  for (const [name, priority] of [
    ['low', -5],
    ['high', 5],
  ]) {
    ledger.createGroup({ name, priority, bundles: [{ cpu: 1 }] });
    ledger.placeGroup(name, 'a');
  }
  ledger.createGroup({ name: 'new', bundles: [{ cpu: 1 }] });
  ledger.lose('a');
  const order = allPending(ledger).sort(comparePending);
  expect(order.map(({ owner }) => owner.name ?? owner.id)).toEqual(['low', 'high', urgent, old, 'new']);
});

it('keeps apart the waiting tasks that need different things', () => {
  const ledger = new TestLedger();
  ledger.join('a');
  const job = ledger.submit({ array: 10, memory: '1Gi', retries: 1 });
  const attempts = [0, 1, 2, 3].flatMap(() => ledger.start(job, 'a'));
  for (const at of [0, 2]) ledger.end(attempts[at], { reason: 'OOM' });
  ledger.end(attempts[1], { exitCode: 1 });
  ledger.wait(1000);
  expect(allPending(ledger).map(({ tasks }) => [...tasks])).toEqual([
    [1, 4, 5, 6, 7, 8, 9],
    [0, 2],
  ]);
  expect(sizes(pendingWithout(ledger.cluster, ledger.cluster.jobs.get(job), new Set(['a'])))).toEqual([
    [[1], 7],
    [[2], 2],
    [[1], 1],
  ]);
});

it('has the scheduler, gcs and why agree on work that is not eligible', () => {
  const ledger = new TestPlanner();
  ledger.join('small', { cpu: 1 });
  ledger.createGroup({ name: 'g', bundles: [{ cpu: 2 }] });
  const job = ledger.submit({ group: 'g' });
  const [pending] = pendingOf(ledger.cluster, ledger.cluster.jobs.get(job));
  expect(ledger.run()).toBe(0);
  expect([gateOf(ledger.cluster, pending), ledger.why(job).summary]).toEqual(
    Array(2).fill('group g is waiting for nodes'),
  );
  expect(ledger.rejection(() => ledger.place(job, { node: 'small', bundle: 0 }))).toBe('not-eligible');
  ledger.join('large');
  ledger.run();
  expect(ledger.nodesOf(job)).toEqual(['large']);
});
