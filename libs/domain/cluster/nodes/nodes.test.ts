import { describe, expect, it } from 'vitest';
import { Scenario } from '../scenario.js';
import { undrainNode } from './drain.js';
import { isEmpty, nodeStateOf } from './node.js';
import { takeNodeReport } from './reports.js';
import { retireNode } from './retire.js';

function given() {
  const s = new Scenario();
  s.join('a');
  s.join('b');
  return s;
}
const a = (s) => s.cluster.nodes.get('a');

describe('a drain', () => {
  it('refuses a proposal made before it, whatever views come, and across restarts of gcs and the worker', () => {
    const s = given();
    const job = s.submit();
    s.drain('a', { deadline: '1h' });
    const { deadlineAtMs } = a(s).drain;
    s.say('a', { kind: 'keepalive', view: { version: 9, holding: 0 } });
    s.restart();
    s.kill('a');
    s.join('a');
    expect(s.rejection(() => s.place(job, 'a'))).toBe('node-draining');
    expect(a(s).drain.deadlineAtMs).toBe(deadlineAtMs);
  });

  it('signals work a grace period before its deadline, and moves the bundle at the deadline', () => {
    const s = given();
    s.createGroup({ name: 'g', bundles: [{ cpu: 2 }] });
    s.placeGroup('g', 'a');
    const job = s.submit({ group: 'g' });
    const [attempt] = s.start(job, { node: 'a', bundle: 0 });
    s.drain('a', { deadline: '60s', grace: '10s' });
    s.restart();
    expect(s.after(() => s.wait(49_999))).toEqual([]);
    expect(s.after(() => s.wait(1))).toEqual(['attempt.stopping']);
    expect(s.after(() => s.wait(10_000))).toEqual(['group.rescheduling']);
    expect(isEmpty(a(s))).toBe(false);
    s.end(attempt, { reason: 'STOPPED', signal: 'SIGKILL' });
    expect(s.last('attempt.ended')).toMatchObject({ reason: 'DRAINED', causePosition: a(s).drain.position });
    expect(s.last('attempt.ended').verdict).toEqual({ outcome: 'REQUEUED' });
    expect([isEmpty(a(s)), s.cluster.jobs.has(job)]).toEqual([true, true]);
  });

  it('signals a whole gang together', () => {
    const s = given();
    const members = s.start(s.submit({ gang: 2 }), 'a', 'b');
    s.drain('a', { deadline: '10s', grace: '10s' });
    expect(s.all('attempt.stopping').map(({ reason }) => reason)).toEqual(['DRAINED', 'GANG_STOPPED']);
    for (const member of members.reverse()) s.end(member, { exitCode: 1 });
    expect(s.last('gang.settled').verdict).toEqual({ outcome: 'REQUEUED' });
  });

  it('leaves each task one live attempt when it is cancelled while work is moving', () => {
    const s = given();
    const job = s.submit();
    const [attempt] = s.start(job, 'a');
    s.drain('a', { deadline: '10s', grace: '10s' });
    s.run((context) => undrainNode(context, 'a'));
    expect(s.rejection(() => s.place(job, 'b'))).toBe('not-waiting');
    s.end(attempt, { reason: 'STOPPED' });
    expect(s.place(job, 'a')).toHaveLength(1);
  });

  it('is refused for idleness while the ledger shows an attempt or a bundle', () => {
    const s = given();
    s.place(s.submit(), 'a');
    s.createGroup({ name: 'g', bundles: [{ cpu: 1 }] });
    s.placeGroup('g', 'b');
    expect(['a', 'b'].map((node) => s.rejection(() => s.drain(node, { reason: 'idle' })))).toEqual([
      'node-busy',
      'node-busy',
    ]);
  });

  it('cannot put off a preemption', () => {
    const s = given();
    s.say('a', { kind: 'drain', reason: 'preemption', deadlineMs: 1000 });
    s.drain('a', { deadline: '1h' });
    expect(a(s).drain).toMatchObject({ reason: 'preemption', deadlineAtMs: s.nowMs + 1000 });
  });

  it("is lifted by a worker's return only if it was that worker's own shutdown", () => {
    const s = given();
    s.drain('b');
    for (const node of 'ab') {
      s.say(node, { kind: 'drain', reason: 'shutdown' });
      s.say(node, { kind: 'goodbye' });
      s.join(node);
    }
    expect([...s.cluster.nodes.values()].map(nodeStateOf)).toEqual(['ALIVE', 'DRAINING']);
  });
});

describe('registration', () => {
  it('gives a node back from the dead no work until its stale attempts are gone', () => {
    const s = given();
    const job = s.submit();
    const active = s.start(job, 'a');
    s.kill('a');
    expect(s.join('a', {}, { active })).toEqual(active);
    expect(s.rejection(() => s.place(job, 'a'))).toBe('node-dead');
    s.join('a');
    expect(s.place(job, 'a')).toHaveLength(1);
  });

  it('ends a started attempt that the worker has forgotten, and keeps the rest', () => {
    const s = given();
    const job = s.submit({ array: 4 });
    const [[running], [finished], [forgotten]] = [
      s.start(job, 'a'),
      s.start(job, 'a'),
      s.start(job, 'a'),
      s.place(job, 'a'),
    ];
    s.join('a', {}, { active: [running], finished: [finished] });
    expect(s.all('attempt.ended')).toMatchObject([{ attempt: forgotten, reason: 'NODE_LOST' }]);
  });

  it('gives up what a shrunken worker can no longer hold', () => {
    const s = given();
    s.createGroup({ name: 'g', bundles: [{ cpu: 3 }] });
    s.placeGroup('g', 'a');
    s.join('a', { resources: { cpuMillis: 2000, memoryBytes: 0 } });
    expect([s.cluster.groups.get('g').state, nodeStateOf(a(s)), a(s).used.cpuMillis]).toEqual([
      'RESCHEDULING',
      'ALIVE',
      0,
    ]);
  });

  it.each([
    ['name-taken', { journal: 'another-machine' }],
    ['unavailable', { generation: 0 }],
    ['unauthenticated', { digest: 'made up' }],
    ['forbidden', { digest: 'digest of b' }],
  ])('is refused as %s', (code, hello) => {
    const s = given();
    expect(s.rejection(() => s.join('a', {}, hello))).toBe(code);
  });

  it('makes the old connection stale', () => {
    const s = given();
    const { connection } = a(s).registration;
    s.join('a');
    expect(
      s.after(() => s.run((context) => takeNodeReport(context, { kind: 'goodbye', node: 'a', connection }))),
    ).toEqual([]);
  });
});

it('retires only a drained, empty node, and for good', () => {
  const s = given();
  const retire = () => s.run((context) => retireNode(context, 'a'));
  const [attempt] = s.start(s.submit(), 'a');
  s.drain('a');
  expect(s.rejection(retire)).toBe('node-busy');
  s.end(attempt);
  expect(s.after(retire)).toEqual(['node.retired', 'token.revoked']);
  expect(s.rejection(() => s.run((context) => undrainNode(context, 'a')))).toBe('node-retired');
  expect(() => s.join('a')).toThrow('retired');
});

it('keeps a pause and a withheld size across a restart, and records the figure that lifts them', () => {
  const s = given();
  const [large, small] = [s.submit({ memory: '2G' }), s.submit({ memory: '1G' })];
  s.report({
    kind: 'declined',
    attempt: s.place(large, 'a')[0],
    reason: 'load',
    idle: true,
    neededBytes: 2e9,
    freeBytes: 1.5e9,
  });
  s.restart();
  expect(s.rejection(() => s.place(small, 'a'))).toBe('node-paused');
  s.say('a', { kind: 'keepalive', view: { version: 2, holding: 0, freeBytes: 1.5e9 } });
  s.restart();
  expect(s.rejection(() => s.place(large, 'a'))).toBe('size-withheld');
  s.place(small, 'a');
  s.say('a', { kind: 'keepalive', view: { version: 3, holding: 1, freeBytes: 3e9 } });
  expect(s.last('node.resumed')).toEqual({ node: 'a', freeBytes: 3e9 });
  expect(s.place(large, 'a')).toHaveLength(1);
});
