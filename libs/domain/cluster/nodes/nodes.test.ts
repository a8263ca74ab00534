import { describe, expect, it } from 'vitest';
import { TestLedger } from '../../testing/index.js';
import { retireNode, undrainNode } from './drain.js';
import { isEmpty, nodeStateOf } from '../entities.js';
import { takeNodeReport } from './reports.js';

function given() {
  const ledger = new TestLedger();
  ledger.join('a');
  ledger.join('b');
  return ledger;
}
const a = (ledger) => ledger.cluster.nodes.get('a');

describe('a drain', () => {
  it('refuses a proposal made before it, whatever views come, and across restarts of gcs and the worker', () => {
    const ledger = given();
    const job = ledger.submit();
    ledger.drain('a', { deadline: '1h' });
    const { deadlineAtMs } = a(ledger).drain;
    ledger.say('a', { kind: 'keepalive', view: { version: 9, holding: 0 } });
    ledger.restart();
    ledger.lose('a');
    ledger.join('a');
    expect(ledger.rejection(() => ledger.place(job, 'a'))).toBe('node-draining');
    expect(a(ledger).drain.deadlineAtMs).toBe(deadlineAtMs);
  });

  it('signals work a grace period before its deadline, and moves the bundle at the deadline', () => {
    const ledger = given();
    ledger.createGroup({ name: 'g', bundles: [{ cpu: 2 }] });
    ledger.placeGroup('g', 'a');
    const job = ledger.submit({ group: 'g' });
    const [attempt] = ledger.start(job, { node: 'a', bundle: 0 });
    ledger.drain('a', { deadline: '60s', grace: '10s' });
    ledger.restart();
    expect(ledger.after(() => ledger.wait(49_999))).toEqual([]);
    expect(ledger.after(() => ledger.wait(1))).toEqual(['attempt.stopping']);
    expect(ledger.after(() => ledger.wait(10_000))).toEqual(['group.rescheduling']);
    expect(isEmpty(a(ledger))).toBe(false);
    ledger.end(attempt, { reason: 'STOPPED', signal: 'SIGKILL' });
    expect(ledger.last('attempt.ended')).toMatchObject({
      reason: 'DRAINED',
      causePosition: a(ledger).drain.position,
    });
    expect(ledger.last('attempt.ended').verdict).toEqual({ outcome: 'REQUEUED' });
    expect([isEmpty(a(ledger)), ledger.cluster.jobs.has(job)]).toEqual([true, true]);
  });

  it('signals a whole gang together', () => {
    const ledger = given();
    const members = ledger.start(ledger.submit({ gang: 2 }), 'a', 'b');
    ledger.drain('a', { deadline: '10s', grace: '10s' });
    expect(ledger.all('attempt.stopping').map(({ reason }) => reason)).toEqual(['DRAINED', 'GANG_STOPPED']);
    for (const member of members.reverse()) ledger.end(member, { exitCode: 1 });
    expect(ledger.last('gang.settled').verdict).toEqual({ outcome: 'REQUEUED' });
  });

  it('leaves each task one live attempt when it is cancelled while work is moving', () => {
    const ledger = given();
    const job = ledger.submit();
    const [attempt] = ledger.start(job, 'a');
    ledger.drain('a', { deadline: '10s', grace: '10s' });
    ledger.decide((context) => undrainNode(context, 'a'));
    expect(ledger.rejection(() => ledger.place(job, 'b'))).toBe('not-waiting');
    ledger.end(attempt, { reason: 'STOPPED' });
    expect(ledger.place(job, 'a')).toHaveLength(1);
  });

  it('is refused for idleness while the ledger shows an attempt or a bundle', () => {
    const ledger = given();
    ledger.place(ledger.submit(), 'a');
    ledger.createGroup({ name: 'g', bundles: [{ cpu: 1 }] });
    ledger.placeGroup('g', 'b');
    expect(['a', 'b'].map((node) => ledger.rejection(() => ledger.drain(node, { reason: 'idle' })))).toEqual([
      'node-busy',
      'node-busy',
    ]);
  });

  it('cannot put off a preemption', () => {
    const ledger = given();
    ledger.say('a', { kind: 'drain', reason: 'preemption', deadlineMs: 1000 });
    ledger.drain('a', { deadline: '1h' });
    expect(a(ledger).drain).toMatchObject({ reason: 'preemption', deadlineAtMs: ledger.nowMs + 1000 });
  });

  it("is lifted by a worker's return only if it was that worker's own shutdown", () => {
    const ledger = given();
    ledger.drain('b');
    for (const node of 'ab') {
      ledger.say(node, { kind: 'drain', reason: 'shutdown' });
      ledger.say(node, { kind: 'goodbye' });
      ledger.join(node);
    }
    expect([...ledger.cluster.nodes.values()].map(nodeStateOf)).toEqual(['ALIVE', 'DRAINING']);
  });
});

describe('registration', () => {
  it('gives a node back from the dead no work until its stale attempts are gone', () => {
    const ledger = given();
    const job = ledger.submit();
    const active = ledger.start(job, 'a');
    ledger.lose('a');
    expect(ledger.join('a', {}, { active })).toEqual(active);
    expect(ledger.rejection(() => ledger.place(job, 'a'))).toBe('node-dead');
    ledger.join('a');
    expect(ledger.place(job, 'a')).toHaveLength(1);
  });

  it('ends a started attempt that the worker has forgotten, and keeps the rest', () => {
    const ledger = given();
    const job = ledger.submit({ array: 4 });
    const [[running], [finished], [forgotten]] = [
      ledger.start(job, 'a'),
      ledger.start(job, 'a'),
      ledger.start(job, 'a'),
      ledger.place(job, 'a'),
    ];
    ledger.join('a', {}, { active: [running], finished: [finished] });
    expect(ledger.all('attempt.ended')).toMatchObject([{ attempt: forgotten, reason: 'NODE_LOST' }]);
  });

  it('gives up what a shrunken worker can no longer hold', () => {
    const ledger = given();
    ledger.createGroup({ name: 'g', bundles: [{ cpu: 3 }] });
    ledger.placeGroup('g', 'a');
    ledger.join('a', { resources: { cpuMillis: 2000, memoryBytes: 0 } });
    expect([ledger.cluster.groups.get('g').state, nodeStateOf(a(ledger)), a(ledger).used.cpuMillis]).toEqual([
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
    const ledger = given();
    expect(ledger.rejection(() => ledger.join('a', {}, hello))).toBe(code);
  });

  it('makes the old connection stale', () => {
    const ledger = given();
    const { connection } = a(ledger).registration;
    ledger.join('a');
    expect(
      ledger.after(() =>
        ledger.decide((context) => takeNodeReport(context, { kind: 'goodbye', node: 'a', connection })),
      ),
    ).toEqual([]);
  });
});

it('retires only a drained, empty node, and for good', () => {
  const ledger = given();
  const retire = () => ledger.decide((context) => retireNode(context, 'a'));
  const [attempt] = ledger.start(ledger.submit(), 'a');
  ledger.drain('a');
  expect(ledger.rejection(retire)).toBe('node-busy');
  ledger.end(attempt);
  expect(ledger.after(retire)).toEqual(['node.retired', 'token.revoked']);
  expect(ledger.rejection(() => ledger.decide((context) => undrainNode(context, 'a')))).toBe('node-retired');
  expect(() => ledger.join('a')).toThrow('retired');
});

it('keeps a pause and a withheld size across a restart, and records the figure that lifts them', () => {
  const ledger = given();
  const [large, small] = [ledger.submit({ memory: '2G' }), ledger.submit({ memory: '1G' })];
  ledger.report({
    kind: 'declined',
    attempt: ledger.place(large, 'a')[0],
    reason: 'load',
    idle: true,
    neededBytes: 2e9,
    freeBytes: 1.5e9,
  });
  ledger.restart();
  expect(ledger.rejection(() => ledger.place(small, 'a'))).toBe('node-paused');
  ledger.say('a', { kind: 'keepalive', view: { version: 2, holding: 0, freeBytes: 1.5e9 } });
  ledger.restart();
  expect(ledger.rejection(() => ledger.place(large, 'a'))).toBe('size-withheld');
  ledger.place(small, 'a');
  ledger.say('a', { kind: 'keepalive', view: { version: 3, holding: 1, freeBytes: 3e9 } });
  expect(ledger.last('node.resumed')).toEqual({ node: 'a', freeBytes: 3e9 });
  expect(ledger.place(large, 'a')).toHaveLength(1);
});
