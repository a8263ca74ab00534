import { expect, it } from 'vitest';
import { TestLedger, TestPlanner } from '../../testing/index.js';
import { removeGroup } from './commands.js';

function given(strategy = 'SPREAD', nodes = ['a', 'b']) {
  const ledger = new TestLedger();
  for (const node of 'abcd') ledger.join(node);
  ledger.createGroup({ name: 'g', strategy, bundles: [{ cpu: 2, count: 2 }] });
  ledger.placeGroup('g', ...nodes);
  return ledger;
}
const nodesOf = (ledger, name = 'g') => ledger.cluster.groups.get(name).bundles.map(({ node }) => node?.name);
const usedOn = (ledger, node) => ledger.cluster.nodes.get(node).used.cpuMillis;

it("moves only the lost bundle, in the decision that records the node's death, and remembers it after a restart", () => {
  const ledger = given('STRICT_SPREAD');
  expect(ledger.after(() => ledger.lose('b'))).toEqual(['node.died', 'group.rescheduling']);
  ledger.restart();
  expect([ledger.cluster.groups.get('g').state, ...nodesOf(ledger)]).toEqual([
    'RESCHEDULING',
    'a',
    undefined,
  ]);
  expect(ledger.placeGroup('g', 'a')).toBe('wrong-strategy');
  ledger.placeGroup('g', 'c');
  expect([ledger.cluster.groups.get('g').state, ...nodesOf(ledger)]).toEqual(['CREATED', 'a', 'c']);
});

it('refuses a repair that was planned before a second node died', () => {
  const ledger = given();
  ledger.lose('b');
  const plan = {
    kind: 'group',
    group: 'g',
    id: ledger.cluster.groups.get('g').id,
    placements: [{ node: 'c', bundle: 1 }],
  };
  ledger.lose('a');
  expect(ledger.propose(plan)).toBe('not-whole');
  ledger.placeGroup('g', 'c', 'd');
  expect(nodesOf(ledger)).toEqual(['c', 'd']);
});

it('lets the younger of two partly lost groups give way, after its recorded deadline', () => {
  const ledger = given();
  ledger.createGroup({ name: 'young', bundles: [{ cpu: 2, count: 2 }] });
  ledger.placeGroup('young', 'c', 'b');
  const [attempt] = ledger.start(ledger.submit({ group: 'young' }), { node: 'c', bundle: 0 });
  ledger.lose('b');
  const giveWay = (group, to) =>
    ledger.propose({ kind: 'yield', group, id: ledger.cluster.groups.get(group).id, to });
  expect(giveWay('young', 'g')).toBe('too-early');
  ledger.wait(60_000);
  expect(giveWay('g', 'young')).toBe('not-waiting');
  expect(giveWay('young', 'g')).toBeUndefined();
  expect([ledger.cluster.groups.get('young').state, usedOn(ledger, 'c')]).toEqual(['PENDING', 1000]);
  ledger.end(attempt, { reason: 'STOPPED' });
  expect(ledger.last('attempt.ended')).toMatchObject({
    reason: 'GROUP_MOVED',
    verdict: { outcome: 'REQUEUED' },
  });
});

it('runs jobs out of its bundles, not out of the node', () => {
  const ledger = given();
  const job = ledger.submit({ group: 'g', bundle: 0, array: 3 });
  ledger.place(job, { node: 'a', bundle: 0 });
  ledger.place(job, { node: 'a', bundle: 0 });
  expect(usedOn(ledger, 'a')).toBe(2000);
  expect(ledger.rejection(() => ledger.place(job, { node: 'a', bundle: 0 }))).toBe('no-room');
  expect(ledger.rejection(() => ledger.place(job, { node: 'b', bundle: 1 }))).toBe('wrong-bundle');
});

it('cancels its jobs when removed, and frees the last of a node when their processes are gone', () => {
  const ledger = given();
  const [attempt] = ledger.start(ledger.submit({ group: 'g' }), { node: 'a', bundle: 0 });
  ledger.submit({ group: 'g' });
  ledger.decide((context) => removeGroup(context, ledger.cluster.groups.get('g')));
  ledger.createGroup({ name: 'g', bundles: [{ cpu: 1 }] });
  ledger.restart();
  expect([usedOn(ledger, 'a'), usedOn(ledger, 'b'), ledger.cluster.groups.get('g').jobs.size]).toEqual([
    1000, 0, 0,
  ]);
  ledger.end(attempt, { reason: 'STOPPED' });
  expect([usedOn(ledger, 'a'), ...ledger.all('job.ended').map(({ state }) => state)]).toEqual([
    0,
    'CANCELLED',
    'CANCELLED',
  ]);
});

it('moves a STRICT_PACK group off a draining node whole, once all of it is empty', () => {
  const ledger = given('STRICT_PACK', ['a', 'a']);
  const [attempt] = ledger.start(ledger.submit({ group: 'g' }), { node: 'a', bundle: 1 });
  ledger.drain('a');
  expect(nodesOf(ledger)).toEqual(['a', 'a']);
  ledger.end(attempt);
  expect(ledger.last('group.rescheduling')).toMatchObject({ reason: 'drained', bundles: [0, 1] });
});

it.each([
  ['name-taken', (ledger) => ledger.createGroup({ name: 'g', bundles: [{ cpu: 1 }] })],
  ['invalid', (ledger) => ledger.createGroup({ name: 'empty', bundles: [] })],
  ['invalid', (ledger) => ledger.createGroup({ name: 'zero', bundles: [{ cpu: 0 }] })],
  ['unknown-group', (ledger) => ledger.submit({ group: 'other' })],
  ['invalid', (ledger) => ledger.submit({ group: 'g', bundle: 2 })],
  ['invalid', (ledger) => ledger.submit({ group: 'g', cpu: 3 })],
])('refuses as %s (case %#)', (code, act) => {
  const ledger = given();
  expect(ledger.rejection(() => act(ledger))).toBe(code);
});

it('places a bundle again when its GPU leaves the offer, and leaves the others where they are', () => {
  const ledger = new TestPlanner();
  ledger.join('a', { gpus: ['A100', 'A100'] });
  ledger.createGroup({ name: 'g', bundles: [{ gpu: 1, count: 2 }] });
  ledger.run();
  ledger.join('b', { gpus: ['A100'] });
  ledger.join('a', { gpus: ['A100'] });
  expect(ledger.last('group.rescheduling')).toMatchObject({
    reason: 'node-lost',
    devicesOnly: true,
    bundles: [expect.any(Number)],
  });
  ledger.run();
  expect(ledger.nodesOf('g').sort()).toEqual(['a', 'b']);
});
