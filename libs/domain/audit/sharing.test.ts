// Invariant 8. Each case makes a lawful ledger with the real decisions, and then forges one thing in it.
import { commands, GPU_DRIVER, parse } from '#contracts';
import { describe, expect, it } from 'vitest';
import { createGroup, deleteObject } from '../cluster/index.js';
import { audit, TestLedger } from '../testing/index.js';

const MIN_RUN_MS = 10_000;
const HOUR_MS = 3_600_000;

class Forgery extends TestLedger {
  project(name, fields = {}) {
    this.apply({ kind: 'Project', name, ...fields });
  }

  group(project, name, bundles) {
    const request = parse(commands['group.create'].input, { name, bundles });
    this.decide((context) => createGroup(context, project, request));
    return { group: name, id: this.cluster.groups.get(name).id };
  }

  preempt(job, nodes, victims) {
    const work = { kind: 'tasks', job, task: 0, placements: nodes.map((node) => ({ node })) };
    const named = victims.map((victim) => (typeof victim === 'string' ? { attempt: victim } : victim));
    expect(this.propose({ kind: 'preempt', work, victims: named })).toBeUndefined();
  }

  /** The `at`th of that type; from the end if negative. */
  event(type, at = 0) {
    return this.events.filter((event) => event.type === type).at(at);
  }

  set(type, data, at = 0) {
    Object.assign(this.event(type, at).data, data);
  }

  /** As if it had always been applied so. */
  redefine(name, fields) {
    for (const { object } of this.all('project.applied'))
      if (object.name === name) Object.assign(object, fields);
  }

  respecify(job, fields) {
    Object.assign(this.all('job.submitted').find((data) => data.job === job).spec, fields);
  }

  /** An event that changes nothing takes its place, so that the positions hold. */
  erase(type, at = 0) {
    Object.assign(this.event(type, at), { type: 'token.revoked', version: 1, data: { token: 'none' } });
  }

  get violations() {
    return audit(this.events).violations.map(({ message }) => message);
  }
}

function catches(lawful, cases) {
  it.each(cases)('sees "%s", case %#', (message, forge) => {
    const ledger = new Forgery();
    const names = lawful(ledger);
    expect(ledger.violations).toEqual([]);
    forge(ledger, names);
    expect(ledger.violations[0]).toContain(message);
  });
}

const gpu = (index, gpuModel) => ({
  ...{ claim: 'c', request: 'r', driver: GPU_DRIVER, pool: 'a' },
  ...{ device: `gpu-${index}`, gpuIndex: index, gpuModel },
});
const onGpu = (ledger, grant) => ({
  node: 'a',
  devices: [grant],
  inventory: ledger.cluster.devices.versionFor(ledger.cluster.nodes.get('a')),
});

describe('limits', () => {
  /** The lab holds 6 cores and 2 GPUs: a group of 3 cores with a task inside, two tasks of ann's and one of bob's. */
  function lawful(ledger) {
    const models = ['NVIDIA H100 80GB', 'A100'];
    ledger.join('a', { cpu: 16, gpus: models, custom: { licence: 4000 } });
    ledger.project('lab', { limit: { cpu: 6, gpuModels: { h100: 1 } }, maxPriority: 5, maxTimeout: '1h' });
    for (const name of ['vision', 'speech']) ledger.project(name, { parent: 'lab' });
    ledger.group('speech', 'g', [{ cpu: 3 }]);
    ledger.placeGroup('g', 'a');
    ledger.place(ledger.submit({ project: 'speech', group: 'g', cpu: 3 }), { node: 'a', bundle: 0 });
    ledger.actor = 'ann';
    const job = ledger.submit({ project: 'vision', array: 3, gpu: 1, priority: 5 });
    for (const [at, model] of models.entries()) ledger.place(job, onGpu(ledger, gpu(at, model)));
    ledger.update(job, { priority: 4, timeout: '10m' });
    ledger.actor = 'bob';
    ledger.place(ledger.submit({ project: 'vision', memory: '1Mi', resources: { licence: 2 } }), 'a');
    return job;
  }
  const limited = (name, fields) => (ledger) => ledger.redefine(name, fields);

  catches(lawful, [
    [
      'takes project lab to 6 cores, past its limit of 5 cores',
      limited('lab', { limit: { cpuMillis: 5000 } }),
    ],
    ['bundle 0 of g takes project speech to 3 cores', limited('speech', { limit: { cpuMillis: 2000 } })],
    ['owner ann in project vision to 2 GPUs', limited('lab', { ownerLimit: { gpuMillis: 1000 } })],
    ['to 1 h100 GPUs, past its limit of 0', limited('vision', { limit: { gpuModels: { h100: 0 } } })],
    ['to 2 licence', limited('vision', { limit: { custom: { licence: 1000 } } })],
    ['to 1048576 bytes of memory', limited('vision', { limit: { memoryBytes: 999 } })],
    ['project lab is put under itself', limited('lab', { parent: 'lab' })],
    ['has the priority 5, and project lab allows at most 4', limited('lab', { maxPriority: 4 })],
    ['group g has the priority 6', (ledger) => ledger.set('group.created', { priority: 6 })],
    ['has the priority 9', (ledger) => ledger.set('job.updated', { priority: 9 })],
    ['may run for longer', (ledger, job) => ledger.respecify(job, { timeoutMs: undefined })],
    ['may run for longer', (ledger) => ledger.set('job.updated', { timeoutMs: 0 })],
    ['may run for longer', (ledger) => ledger.set('job.updated', { timeoutMs: HOUR_MS + 1 })],
  ]);

  it('lets a lowered limit stop only new use of that resource', () => {
    const ledger = new Forgery();
    lawful(ledger);
    ledger.project('lab', { limit: { gpu: 1 } });
    ledger.place(ledger.submit({ project: 'vision' }), 'a');
    expect(ledger.violations).toEqual([]);
    ledger.set('project.applied', { object: { name: 'lab', weight: 1, limit: { cpuMillis: 0 } } }, -1);
    expect(ledger.violations).toEqual([expect.stringContaining('to 7 cores, past its limit of 0')]);
  });

  it('moves what a project holds with it, when it gets another parent or is deleted', () => {
    const ledger = new Forgery();
    lawful(ledger);
    ledger.decide((context) => deleteObject(context, { kind: 'Project', name: 'speech' }, 'default'));
    ledger.place(ledger.submit({ project: 'vision', cpu: 3 }), 'a');
    ledger.project('other', { limit: { cpu: 7 } });
    ledger.project('vision', { parent: 'other' });
    ledger.place(ledger.submit({ project: 'other' }), 'a');
    expect(ledger.violations).toEqual([]);
    ledger.redefine('other', { limit: { cpuMillis: 6000 } });
    ledger.erase('object.deleted');
    expect(ledger.violations).toEqual([
      expect.stringContaining('project lab to 9 cores'),
      expect.stringContaining('project other to 7 cores'),
    ]);
  });
});

describe('a reclaim', () => {
  /** A gang takes two nodes from a borrower's gang and group. A small job slips into what is left over. */
  function lawful(ledger) {
    ledger.join('a', { gpus: ['A100', 'A100'] });
    for (const node of 'bc') ledger.join(node);
    ledger.project('owed', { guarantee: { cpu: 6 } });
    ledger.project('borrower');
    const gang = ledger.submit({ project: 'borrower', gang: 2, cpu: 1, retries: 1 });
    const members = ledger.start(gang, 'a', 'b');
    const group = ledger.group('borrower', 'g', [{ cpu: 3 }]);
    ledger.placeGroup('g', 'b');
    const inner = ledger.submit({ project: 'borrower', group: 'g' });
    const [inside] = ledger.start(inner, { node: 'b', bundle: 0 });
    ledger.wait(MIN_RUN_MS);
    const job = ledger.submit({ project: 'owed', gang: 2, cpu: 3, gpu: 0 });
    ledger.preempt(job, ['a', 'b'], [members[0], group]);
    const small = ledger.submit({ project: 'borrower', cpu: 1, gpu: 1 });
    ledger.place(small, onGpu(ledger, gpu(0, 'A100')));
    for (const attempt of [...members, inside]) ledger.end(attempt, { reason: 'STOPPED' });
    ledger.wait(0);
    expect(ledger.nodesOf(job)).toEqual(['a', 'b']);
    return { gang, inner, job };
  }
  const cores = (cpu) => ({ resources: { cpuMillis: 1000 * cpu, memoryBytes: 0 } });
  const inBoth = (data) => (ledger) => [0, 1].forEach((at) => ledger.set('preemption.reserved', data, at));
  const longer = (ledger) => ledger.set('rules.changed', { minRunMs: MIN_RUN_MS + 1 });

  catches(
    (ledger) => (ledger.record({ type: 'rules.changed', data: ledger.cluster.rules }), lawful(ledger)),
    [
      ['is preempted for no work', (ledger) => ledger.set('attempt.preempted', { causePosition: 3 })],
      ['group g is preempted for no work', (ledger) => ledger.set('group.preempted', { causePosition: 3 })],
      ['claims no guarantee', inBoth({ guarantee: undefined })],
      ['which does not cover it', (ledger) => ledger.redefine('owed', { guarantee: { cpuMillis: 5999 } })],
      ['which does not cover it', (ledger) => ledger.redefine('owed', { guarantee: { gpuMillis: 1000 } })],
      [
        'is under the guarantee of project owed too',
        (ledger) => ledger.redefine('borrower', { parent: 'owed' }),
      ],
      [
        'group g is preempted by the rule of guarantee, but project borrower is within its guarantee',
        (ledger) => ledger.redefine('borrower', { guarantee: { cpuMillis: 3000 } }),
      ],
      ['but it is not preemptible', (ledger) => ledger.set('attempt.preempted', { rule: 'share' })],
      ['may run at most once', (ledger, { gang }) => ledger.respecify(gang, { atMostOnce: true })],
      ['may run at most once', (ledger, { inner }) => ledger.respecify(inner, { atMostOnce: true })],
      ['stays, though its gang or group is preempted', (ledger) => ledger.erase('attempt.preempted', 1)],
      ['stays, though its gang or group is preempted', (ledger) => ledger.erase('attempt.preempted', 2)],
      ['before its minimum run time', longer],
      ['without its grace period', (ledger) => ledger.set('attempt.preempted', { killAtMs: ledger.nowMs })],
      ['room is kept for 1 of the 2 members', (ledger) => ledger.erase('preemption.reserved', 1)],
      ['does not wait for any', (ledger) => ledger.set('preemption.reserved', { task: 0 }, 1)],
      ['will not fit once its victims are gone: node a would be given 6 cores', inBoth({ node: 'a' })],
      ['is kept for job', (ledger) => ledger.redefine('owed', { limit: { cpuMillis: 5000 } })],
      ['is given what is kept for other work: node a', (ledger) => ledger.set('attempt.placed', cores(2), 3)],
      [
        'is given what is kept for other work: device',
        (ledger) => ledger.set('preemption.reserved', { devices: [gpu(0, 'A100')] }),
      ],
      [
        'is given what is kept for other work: that takes project lab to 7 cores',
        (ledger) => {
          const object = { name: 'lab', weight: 1, limit: { cpuMillis: 6000 } };
          Object.assign(ledger.event('rules.changed'), {
            type: 'project.applied',
            version: 1,
            data: { object },
          });
          for (const name of ['owed', 'borrower']) ledger.redefine(name, { parent: 'lab' });
        },
      ],
      ['is placed outside the room', (ledger) => ledger.set('attempt.placed', { node: 'c' }, -1)],
      [
        'is not placed by the preemption',
        (ledger) => ledger.set('attempt.placed', { preemption: undefined }, -1),
      ],
      [
        'is not placed by the preemption',
        (ledger) => ledger.set('attempt.placed', { preemption: { position: 1, guarantee: 'borrower' } }, 3),
      ],
      [
        'pays for being preempted',
        (ledger) => ledger.set('attempt.ended', { verdict: { outcome: 'REQUEUED', spends: 'retry' } }, -1),
      ],
      [
        'pays for being preempted',
        (ledger) => ledger.set('gang.settled', { verdict: { outcome: 'REQUEUED', spends: 'retry' } }),
      ],
    ],
  );

  it('never takes back from outside what was placed by a guarantee', () => {
    const ledger = new Forgery();
    const { job } = lawful(ledger);
    for (const { id } of ledger.attemptsOf(job)) ledger.report({ kind: 'admitted', attempt: id, port: 5000 });
    // Now it holds more than its guarantee, and only its other task may go.
    const [extra] = ledger.start(ledger.submit({ project: 'owed', cpu: 4 }), 'c');
    ledger.project('next', { guarantee: { cpu: 1 } });
    ledger.wait(MIN_RUN_MS);
    ledger.preempt(ledger.submit({ project: 'next' }), ['c'], [extra]);
    expect(ledger.violations).toEqual([]);
    ledger.set('attempt.preempted', { job, attempt: ledger.attemptsOf(job)[0].id, node: 'a' }, -1);
    expect(ledger.violations[0]).toContain('it was placed by the guarantee of project owed');
  });
});

describe('preemptible work', () => {
  /** Two tasks of `other` fill the node, and one of them goes for `work`. */
  const scene =
    (rule, work, { other = { project: 'b' }, backfilled, before = () => undefined } = {}) =>
    (ledger) => {
      ledger.join('a');
      ledger.project('a', { urgentPriority: 10 });
      ledger.project('b');
      before(ledger);
      const job = ledger.submit({ project: 'a', cpu: 2, ...work });
      const victim = ledger.submit({ preemptible: true, array: 2, cpu: 2, ...other });
      for (const task of [0, 1])
        ledger.propose({ kind: 'tasks', job: victim, task, placements: [{ node: 'a' }], backfilled });
      ledger.wait(MIN_RUN_MS);
      const [{ id }] = ledger.attemptsOf(victim);
      ledger.preempt(job, ['a'], [id]);
      expect(ledger.last('attempt.preempted').rule).toBe(rule);
      ledger.end(id, { reason: 'STOPPED' });
      ledger.wait(0);
      return { job, victim };
    };

  describe('for urgent work', () =>
    catches(scene('priority', { priority: 10 }), [
      ['has no priority over it', (ledger) => ledger.redefine('a', { urgentPriority: 11 })],
      ['it is not preemptible', (ledger, { victim }) => ledger.respecify(victim, { preemptible: undefined })],
      [
        'nothing preempted it',
        (ledger) => ledger.set('attempt.ended', { attempt: ledger.all('attempt.placed')[1].attempt }),
      ],
    ]));

  describe('for a higher priority in its project', () =>
    catches(scene('priority', { priority: 1 }, { other: { project: 'a' } }), [
      ['has no priority over it', (ledger, { victim }) => ledger.respecify(victim, { priority: 1 })],
    ]));

  describe('for work that is below its share', () =>
    catches(scene('share', { preemptible: true }), [
      ['holds no more of its share', (ledger) => ledger.redefine('b', { weight: 2 })],
      ['holds no more of its share', (ledger) => ledger.redefine('a', { weight: 0 })],
      [
        'it has priority over job',
        (ledger, { victim }) => (
          ledger.redefine('b', { urgentPriority: 1 }),
          ledger.respecify(victim, { priority: 1 })
        ),
      ],
    ]));

  describe('for older work whose room it was lent', () =>
    catches(scene('backfill', {}, { other: { project: 'a' }, backfilled: true }), [
      ['it was not backfilled', (ledger) => ledger.set('attempt.placed', { backfilled: undefined })],
      [
        'is backfilled, but is not',
        (ledger, { victim }) => ledger.respecify(victim, { preemptible: undefined }),
      ],
      [
        'it was placed before job',
        ({ events }) => {
          const at = events.findIndex(({ type }) => type === 'job.submitted');
          events.splice(at + 3, 0, ...events.splice(at, 1));
        },
      ],
    ]));

  it('does not preempt in turn, but for a guarantee', () => {
    const ledger = new Forgery();
    const { job, victim } = scene(
      'priority',
      { priority: 1, preemptible: true },
      { other: { project: 'a' } },
    )(ledger);
    ledger.wait(MIN_RUN_MS);
    ledger.update(victim, { priority: 2 });
    const preemption = ledger.cluster.position + 1;
    const { attempt, resources } = ledger.last('attempt.placed');
    const [project, node, killAtMs] = ['a', 'a', ledger.nowMs + HOUR_MS];
    const room = { project, job: victim, task: 0, node, resources, preemption, untilMs: killAtMs };
    ledger.record({ type: 'preemption.reserved', data: room });
    const cause = { rule: 'priority', causePosition: preemption, killAtMs };
    ledger.record({ type: 'attempt.preempted', data: { project, job, attempt, node, ...cause } });
    expect(ledger.violations).toEqual([expect.stringContaining('was itself preempted')]);
    expect(audit(ledger.events).unsettled()).toEqual([`room is still kept for job ${victim}`]);
  });
});

describe('maintenance', () => {
  function lawful(ledger) {
    for (const node of 'ab') ledger.join(node);
    ledger.drain('a', { atMs: ledger.nowMs + HOUR_MS });
    const job = ledger.submit({ timeout: '59m', grace: '1m' });
    ledger.place(job, 'a');
    ledger.group('default', 'g', [{ cpu: 1 }]);
    ledger.placeGroup('g', 'b');
    return job;
  }

  catches(lawful, [
    ['may not end before its maintenance', (ledger, job) => ledger.respecify(job, { graceMs: 60_001 })],
    ['may not end before its maintenance', (ledger, job) => ledger.respecify(job, { timeoutMs: undefined })],
    ['which is due for maintenance', (ledger) => ledger.set('bundle.placed', { node: 'a' })],
  ]);
});

it('does not call work unsettled that a limit or maintenance keeps waiting', () => {
  const ledger = new Forgery();
  ledger.join('a');
  ledger.project('small', { limit: { cpu: 1 } });
  const limited = ledger.submit({ project: 'small', array: 2, timeout: '1m' });
  ledger.place(limited, 'a');
  ledger.drain('a', { atMs: ledger.nowMs + HOUR_MS });
  const long = ledger.submit({ timeout: '2h' });
  expect(audit(ledger.events).unsettled()).toEqual([]);
  ledger.finish(limited);
  ledger.update(long, { timeout: '1m' });
  expect(audit(ledger.events).unsettled()).toEqual(
    [limited, long].map((job) => `job ${job} waits, though it fits on a`),
  );
});
