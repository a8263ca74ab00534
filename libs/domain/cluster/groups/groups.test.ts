import { expect, it } from 'vitest';
import { Scenario } from '../scenario.js';
import { removeGroup } from './remove.js';

function given(strategy = 'SPREAD', seats = ['a', 'b']) {
  const s = new Scenario();
  for (const node of 'abcd') s.join(node);
  s.createGroup({ name: 'g', strategy, bundles: [{ cpu: 2, count: 2 }] });
  s.placeGroup('g', ...seats);
  return s;
}
const nodesOf = (s, name = 'g') => s.cluster.groups.get(name).bundles.map(({ node }) => node?.name);
const usedOn = (s, node) => s.cluster.nodes.get(node).used.cpuMillis;

it("moves only the lost bundle, in the decision that records the node's death, and remembers it after a restart", () => {
  const s = given('STRICT_SPREAD');
  expect(s.after(() => s.kill('b'))).toEqual(['node.died', 'group.rescheduling']);
  s.restart();
  expect([s.cluster.groups.get('g').state, ...nodesOf(s)]).toEqual(['RESCHEDULING', 'a', undefined]);
  expect(s.placeGroup('g', 'a')).toBe('wrong-strategy');
  s.placeGroup('g', 'c');
  expect([s.cluster.groups.get('g').state, ...nodesOf(s)]).toEqual(['CREATED', 'a', 'c']);
});

it('refuses a repair that was planned before a second node died', () => {
  const s = given();
  s.kill('b');
  const plan = {
    kind: 'group',
    group: 'g',
    id: s.cluster.groups.get('g').id,
    seats: [{ node: 'c', bundle: 1 }],
  };
  s.kill('a');
  expect(s.propose(plan)).toBe('not-whole');
  s.placeGroup('g', 'c', 'd');
  expect(nodesOf(s)).toEqual(['c', 'd']);
});

it('lets the younger of two partly lost groups give way, after its recorded deadline', () => {
  const s = given();
  s.createGroup({ name: 'young', bundles: [{ cpu: 2, count: 2 }] });
  s.placeGroup('young', 'c', 'b');
  const [attempt] = s.start(s.submit({ group: 'young' }), { node: 'c', bundle: 0 });
  s.kill('b');
  const giveWay = (group, to) => s.propose({ kind: 'yield', group, id: s.cluster.groups.get(group).id, to });
  expect(giveWay('young', 'g')).toBe('too-early');
  s.wait(60_000);
  expect(giveWay('g', 'young')).toBe('not-waiting');
  expect(giveWay('young', 'g')).toBeUndefined();
  expect([s.cluster.groups.get('young').state, usedOn(s, 'c')]).toEqual(['PENDING', 1000]);
  s.end(attempt, { reason: 'STOPPED' });
  expect(s.last('attempt.ended')).toMatchObject({ reason: 'GROUP_MOVED', verdict: { outcome: 'REQUEUED' } });
});

it('runs jobs out of its bundles, not out of the node', () => {
  const s = given();
  const job = s.submit({ group: 'g', bundle: 0, array: 3 });
  s.place(job, { node: 'a', bundle: 0 });
  s.place(job, { node: 'a', bundle: 0 });
  expect(usedOn(s, 'a')).toBe(2000);
  expect(s.rejection(() => s.place(job, { node: 'a', bundle: 0 }))).toBe('no-room');
  expect(s.rejection(() => s.place(job, { node: 'b', bundle: 1 }))).toBe('wrong-bundle');
});

it('cancels its jobs when removed, and frees the last of a node when their processes are gone', () => {
  const s = given();
  const [attempt] = s.start(s.submit({ group: 'g' }), { node: 'a', bundle: 0 });
  s.submit({ group: 'g' });
  s.run((context) => removeGroup(context, s.cluster.groups.get('g')));
  s.createGroup({ name: 'g', bundles: [{ cpu: 1 }] });
  s.restart();
  expect([usedOn(s, 'a'), usedOn(s, 'b'), s.cluster.groups.get('g').jobs.size]).toEqual([1000, 0, 0]);
  s.end(attempt, { reason: 'STOPPED' });
  expect([usedOn(s, 'a'), ...s.all('job.ended').map(({ state }) => state)]).toEqual([
    0,
    'CANCELLED',
    'CANCELLED',
  ]);
});

it('moves a STRICT_PACK group off a draining node whole, once all of it is empty', () => {
  const s = given('STRICT_PACK', ['a', 'a']);
  const [attempt] = s.start(s.submit({ group: 'g' }), { node: 'a', bundle: 1 });
  s.drain('a');
  expect(nodesOf(s)).toEqual(['a', 'a']);
  s.end(attempt);
  expect(s.last('group.rescheduling')).toMatchObject({ reason: 'drained', bundles: [0, 1] });
});

it.each([
  ['name-taken', (s) => s.createGroup({ name: 'g', bundles: [{ cpu: 1 }] })],
  ['invalid', (s) => s.createGroup({ name: 'empty', bundles: [] })],
  ['invalid', (s) => s.createGroup({ name: 'zero', bundles: [{ cpu: 0 }] })],
  ['unknown-group', (s) => s.submit({ group: 'other' })],
  ['invalid', (s) => s.submit({ group: 'g', bundle: 2 })],
  ['invalid', (s) => s.submit({ group: 'g', cpu: 3 })],
])('refuses as %s (case %#)', (code, act) => {
  const s = given();
  expect(s.rejection(() => act(s))).toBe(code);
});
