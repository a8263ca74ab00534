import type { JobInput } from '#contracts';
import { describe, expect, it } from 'vitest';
import { gpuClaims } from '../../testing/index.js';
import { TestPreemption } from '../../testing/test-preemption.js';

const GIB = 2 ** 30;
const MIN_RUN_MS = 10_000;
const HOUR_MS = 3_600_000;
const SPOT = { preemptible: true };

const withGpus = (nodes: number, each: number) => new TestPreemption().withGpus(nodes, each);
const project = (name: string, terms: object) => ({ kind: 'Project', name, ...terms });
const on = (node: string) => ({ selector: `berth.dev/node=${node}` });
const jobsOf = (test: TestPreemption) => test.all('attempt.preempted').map(({ job }) => job);

describe('the choice of victims', () => {
  const cases: [string, running: Partial<JobInput>[], wanted: Partial<JobInput>, victims: number[]][] = [
    ['a preemptible one before a borrower', [{ ...SPOT, array: 2 }, { gpu: 2 }], { gpu: 2 }, [0, 0]],
    [
      'one large before many small',
      [
        { ...SPOT, gpu: 2 },
        { ...SPOT, array: 2 },
      ],
      { gpu: 2 },
      [0],
    ],
    ['single tasks before a gang', [{ ...SPOT }, { ...SPOT, gang: 3 }], {}, [0]],
    [
      'the lowest priority',
      [
        { ...SPOT, gpu: 2, priority: -1 },
        { ...SPOT, gpu: 2 },
      ],
      {},
      [0],
    ],
    [
      'the one that has run least',
      [
        { ...SPOT, gpu: 2 },
        { ...SPOT, gpu: 2 },
      ],
      {},
      [1],
    ],
    [
      'the project that holds most, whatever its priority',
      [{ array: 3, priority: 9 }, { project: 'other' }],
      {},
      [0],
    ],
    ['none that frees nothing it lacks', [{ gpu: 4 }, { ...SPOT, gpu: 0 }], {}, [0]],
    ['the fractions of one GPU', [{ ...SPOT, gpu: 0.5, array: 8 }], {}, [0, 0]],
    ['a GPU for a claim', [{ array: 4 }], { gpu: 0, claims: gpuClaims() }, [0]],
    [
      'nobody, if at-most-once work leaves too little',
      [{ atMostOnce: true }, { ...SPOT, gpu: 3 }],
      { gpu: 4 },
      [],
    ],
    ['nobody, if the work could never fit', [{ ...SPOT, gpu: 4 }], { selector: 'zone=z' }, []],
  ];
  it.each(cases)('is %s', (_, running, wanted, victims) => {
    const test = withGpus(1, 4);
    test.apply(project('owed', { guarantee: { gpu: 4 } }));
    const jobs = running.map((job) => [test.add(job), test.run(MIN_RUN_MS)][0]);
    const job = test.add({ project: 'owed', ...wanted });
    test.evictAfter();
    expect(jobsOf(test)).toEqual(victims.map((at) => jobs[at]));
    expect(test.running(job)).toEqual([Math.sign(victims.length)]);
  });

  it('spares a task that a gang on other nodes makes needless', () => {
    const test = withGpus(3, 1);
    const single = test.add(SPOT);
    const gang = test.add({ ...SPOT, gang: 2 });
    const job = test.add({ gang: 2, priority: 1 });
    test.evictAfter();
    expect(test.running(single, gang, job)).toEqual([1, 0, 2]);
  });

  it('takes a group whole, with the tasks in it, and places a group', () => {
    const test = withGpus(2, 2);
    test.apply(project('owed', { guarantee: { gpu: 4 } }));
    test.createGroup({
      name: 'lent',
      bundles: [
        { cpu: 1, gpu: 2 },
        { cpu: 1, gpu: 2 },
      ],
    });
    const inside = test.add({ group: 'lent' });
    test.createGroup({
      name: 'own',
      project: 'owed',
      strategy: 'STRICT_SPREAD',
      bundles: [{ gpu: 1 }, { gpu: 2 }],
    });
    test.evictAfter();
    expect([test.nodesOf('lent'), test.nodesOf('own').sort()]).toEqual([
      [undefined, undefined],
      ['n0', 'n1'],
    ]);
    expect(test.victims).toEqual([`${inside} guarantee`]);
  });

  it('repairs a group away from the bundles that it has', () => {
    const test = withGpus(3, 2);
    test.createGroup({
      name: 'g',
      priority: 1,
      strategy: 'STRICT_SPREAD',
      bundles: [{ gpu: 1 }, { gpu: 1 }],
    });
    test.add({ ...SPOT, array: 10 });
    const [kept, lost] = test.nodesOf('g') as [string, string];
    test.lose(lost);
    test.evictAfter();
    expect(new Set(test.nodesOf('g'))).toEqual(new Set(['n0', 'n1', 'n2'].filter((node) => node !== lost)));
    expect(test.all('attempt.preempted').map(({ node }) => node === kept)).toEqual([false]);
  });

  it('frees a task slot', () => {
    const test = new TestPreemption().withGpus(1, 4, { maxTasks: 2 });
    const sweep = test.add({ ...SPOT, array: 2 });
    const job = test.add({ priority: 1 });
    test.evictAfter();
    expect(test.running(sweep, job)).toEqual([1, 1]);
  });

  it.each([
    [200, 1],
    [400, 0],
  ])(
    'counts on the memory of victims, and no more, for a task of %d GiB on a worker that reports little',
    (gib, runs) => {
      const test = withGpus(1, 4);
      test.add({ ...SPOT, memory: '200Gi' });
      test.planner.view({ node: 'n0', connection: 'n0', version: 1, holding: 1, freeBytes: GIB });
      const job = test.add({ priority: 1, memory: `${gib}Gi` });
      test.evictAfter();
      expect([test.victims.length, ...test.running(job)]).toEqual([runs, runs]);
    },
  );

  it.each([
    ['10m', 1],
    ['55m', 0],
  ])(
    'preempts before maintenance only for work that would end in time, with a timeout of %s',
    (timeout, runs) => {
      const test = withGpus(1, 1);
      test.add({ ...SPOT, grace: '10m' });
      test.drain('n0', { atMs: test.nowMs + HOUR_MS });
      const job = test.add({ priority: 1, timeout });
      test.evictAfter();
      expect([test.victims.length, ...test.running(job)]).toEqual([runs, runs]);
    },
  );
});

describe('guarantees and limits', () => {
  function withModels(): TestPreemption {
    const test = new TestPreemption();
    for (const model of ['A100', 'H100']) test.join(model.toLowerCase(), { gpus: [model, model] });
    return test;
  }

  it('reclaims no more than is guaranteed, and the model that is', () => {
    const test = withModels();
    test.apply(project('owed', { guarantee: { gpuModels: { H100: 1 } } }));
    test.add({ array: 4 });
    const job = test.add({ project: 'owed', array: 4 });
    test.evictAfter();
    expect([test.nodesOf(job), test.victims.length]).toEqual([['h100'], 1]);
  });

  it("makes room under a limit from the project's own work, though nodes are free", () => {
    const test = withGpus(1, 8);
    test.apply(project('default', { limit: { gpu: 3 } }));
    const other = test.add({ ...SPOT, project: 'other', array: 2 });
    const sweep = test.add({ ...SPOT, array: 10 });
    const job = test.add({ gpu: 2, priority: 1 });
    test.evictAfter();
    expect(test.running(other, sweep, job)).toEqual([2, 1, 1]);
  });

  it('takes one victim that frees both a node and the limit', () => {
    const test = withGpus(2, 2);
    test.apply(project('default', { limit: { gpu: 1 } }));
    const own = test.add(SPOT);
    test.add({ ...SPOT, project: 'other', array: 3 });
    test.add({ priority: 1 });
    test.evictAfter();
    expect(jobsOf(test)).toEqual([own]);
  });

  it('keeps to a limit on one model, for work that takes any', () => {
    const test = withModels();
    test.apply(project('default', { limit: { gpuModels: { H100: 0 } } }));
    test.add({ ...SPOT, ...on('a100'), array: 2 });
    const job = test.add({ priority: 1 });
    test.evictAfter();
    expect(test.nodesOf(job)).toEqual(['a100']);
  });
});

describe('an array', () => {
  it('is served in one plan, from what its victims leave over', () => {
    const test = withGpus(4, 4);
    test.add({ ...SPOT, gpu: 4, array: 4 });
    test.submit({ gpu: 1, array: 7, priority: 1 });
    test.planner.apply(test.unread.splice(0));
    const { proposals } = test.planner.plan(test.nowMs + MIN_RUN_MS);
    expect(proposals.map((it) => it.kind === 'preempt' && it.victims.length)).toEqual([1, 0, 0, 0, 1, 0, 0]);
  });

  it('keeps to its throttle', () => {
    const test = withGpus(1, 4);
    const sweep = test.add({ ...SPOT, array: 4 });
    const job = test.add({ array: 10, maxRunning: 2, priority: 1 });
    test.evictAfter();
    expect(test.running(sweep, job)).toEqual([2, 2]);
  });

  it('preempts with a later task, though its first was preempted itself', () => {
    const test = withGpus(2, 1);
    const low = test.add({ ...SPOT, ...on('n0'), priority: -1 });
    const sweep = test.add({ ...SPOT, array: 2, maxRunning: 1 });
    test.add({ ...on('n1'), priority: 1 });
    test.evictAfter();
    test.evictAfter();
    expect([jobsOf(test), test.attemptsOf(sweep).map(({ placed }) => placed.task)]).toEqual([
      [sweep, low],
      [1],
    ]);
  });
});

describe('waiting', () => {
  it('lasts until the minimum run time is over, and then the planner rests', () => {
    const test = new TestPreemption({ holdAfterMs: Infinity }).withGpus(1, 1);
    test.add(SPOT);
    test.run(1000);
    test.add({ priority: 1 });
    expect([test.victims, test.nextAtMs - test.nowMs]).toEqual([[], MIN_RUN_MS - 1000]);
    test.evictAfter(MIN_RUN_MS - 1000);
    expect([test.victims.length, test.nextAtMs]).toEqual([1, Infinity]);
  });

  it('takes the place of a victim for each attempt that is stopping anyway, but not for ever', () => {
    const test = withGpus(4, 1);
    const sweep = test.add({ ...SPOT, array: 4 });
    test.run(MIN_RUN_MS);
    test.cancel(sweep, { tasks: '0' });
    test.add({ array: 2, priority: 1 });
    test.evictAfter();
    expect(test.victims).toHaveLength(1);
    test.run(60_000);
    expect(test.victims).toHaveLength(2);
  });

  it('is not for an attempt that has a long grace period left', () => {
    const test = withGpus(1, 2);
    const [slow, quick] = [test.add({ grace: '30m' }), test.add(SPOT)];
    test.cancel(slow);
    test.add({ priority: 1 });
    test.evictAfter();
    expect(jobsOf(test)).toEqual([quick]);
  });

  it('ends by itself when past use has faded enough for the share to count', () => {
    const test = new TestPreemption({ holdAfterMs: Infinity }).withGpus(1, 2);
    const earlier = test.add({ project: 'a', gpu: 2 });
    test.run(5 * HOUR_MS);
    test.finish(earlier);
    test.add({ ...SPOT, project: 'b', array: 2 });
    const job = test.add({ project: 'a' });
    const fromMs = test.nowMs;
    while (test.victims.length === 0 && test.nextAtMs < Infinity) test.evictAfter(test.nextAtMs - test.nowMs);
    expect([test.running(job), Math.round((test.nowMs - fromMs) / HOUR_MS)]).toEqual([[1], 3]);
  });

  it('passes nobody over, however much work before it has no victim', () => {
    const test = new TestPreemption({ holdAfterMs: Infinity }).withGpus(250, 1);
    test.add({ ...SPOT, array: 250 });
    test.run(MIN_RUN_MS);
    for (let at = 0; at < 150; at++) test.submit({ priority: 2, cpu: 100 + at });
    const job = test.add({ priority: 1 });
    expect(test.victims).toEqual([]);
    for (let reviews = 0; reviews < 2; reviews++) test.evictAfter(5000);
    expect(test.running(job)).toEqual([1]);
  });
});

describe('a reservation', () => {
  it('has its filler preempted once that alone is in the way, and by no other work', () => {
    const test = withGpus(1, 4);
    const first = test.add({ gpu: 2, timeout: '1h' });
    const wide = test.add({ gpu: 4 });
    test.run(60_000);
    test.add({ gpu: 2 });
    const filler = test.add({ ...SPOT, gpu: 2 });
    test.evictAfter(600_000);
    expect(test.running(filler)).toEqual([1]);
    test.finish(first);
    test.evictAfter();
    expect([test.victims, test.running(wide)]).toEqual([[`${filler} backfill`], [1]]);
  });

  function withReserved(cpu: number) {
    const test = new TestPreemption();
    test.join('a');
    test.join('b');
    test.apply(project('urgent', { urgentPriority: 1 }));
    test.add({ ...SPOT, ...on('a'), gpu: 0, array: 3 });
    test.add({ ...on('b'), gpu: 0, cpu: 4 });
    // It could preempt on one node, but not on both.
    test.add({ project: 'urgent', priority: 1, gpu: 0, cpu, gang: 2, strategy: 'STRICT_SPREAD' });
    test.run(30_000);
    return test;
  }

  it('keeps its node from a preemption for work behind it', () => {
    const test = withReserved(4);
    test.add({ gpu: 0, priority: 1 });
    test.evictAfter();
    expect(test.victims).toEqual([]);
  });

  it('is not filled at the cost of more victims', () => {
    const test = withReserved(2);
    const job = test.add({ gpu: 0, priority: 1, array: 4 });
    test.evictAfter();
    expect([test.victims.length, test.running(job)]).toEqual([2, [2]]);
  });
});
