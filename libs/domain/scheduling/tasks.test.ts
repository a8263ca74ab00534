import { beforeEach, describe, expect, it } from 'vitest';
import { removeGroup } from '../cluster/index.js';
import { gpuClaims, TestPlanner } from '../testing/index.js';

const GIB = 2 ** 30;
let rig: TestPlanner;
beforeEach(() => {
  rig = new TestPlanner();
});

const view = (node: string, version: number, freeGib: number, connection = node) =>
  rig.planner.view({ node, connection, version, freeBytes: freeGib * GIB, holding: 0 });
const gpusOf = (job: string) =>
  rig.attemptsOf(job).map(({ placed }) => placed.devices?.map((it) => it.gpuIndex));

describe('tasks', () => {
  it.each([
    ['cores', { cpu: 4 }, {}],
    ['a GPU', { gpu: 1 }, { gpus: ['A100'] }],
    ['a claimed device', { claims: gpuClaims(1) }, { gpus: ['A100'] }],
    ['a task slot', {}, { maxTasks: 1 }],
    ['a share of a bundle', { group: 'g' }, {}],
  ])('get %s at the release of an attempt, and no more at its end', (_, demand, shape) => {
    rig.join('a', shape);
    if ('group' in demand) rig.createGroup({ name: 'g', bundles: [{ cpu: 1 }] });
    const job = rig.submit({ array: 3, ...demand });
    rig.run();
    const [first] = rig.attemptsOf(job);
    rig.release(first!.id);
    expect(rig.run()).toBe(1);
    rig.end(first!.id);
    expect(rig.run()).toBe(0);
    expect(rig.attemptsOf(job)).toHaveLength(1);
  });

  it('go by priority and then by age, across shapes', () => {
    const jobs = [{ cpu: 1 }, { cpu: 0.9 }, { cpu: 0.8, priority: 5 }, { cpu: 1 }].map((job) =>
      rig.submit(job),
    );
    rig.join('a', { cpu: 1 });
    const order = jobs.map(() => {
      rig.run();
      const running = jobs.findIndex((job) => rig.nodesOf(job).length > 0);
      rig.finish(jobs[running]!);
      return running;
    });
    expect(order).toEqual([2, 0, 1, 3]);
  });

  it('are not blocked by one that does not fit, and leave the planner at rest', () => {
    rig.join('a');
    rig.submit({ cpu: 64, priority: 9 });
    const small = rig.submit({ array: 6 });
    rig.run();
    expect(rig.nodesOf(small)).toHaveLength(4);
    rig.run(60_000);
    expect(rig.nextAtMs).toBe(Infinity);
  });

  it('keep to selectors, custom resources and the task limit', () => {
    for (let at = 0; at < 40; at++) rig.join(`n${at}`, { labels: { zone: at % 2 ? 'a' : 'b' }, maxTasks: 2 });
    rig.join('fpga', { custom: { fpga: 1000 } });
    const zoned = rig.submit({ array: 50, selector: 'zone=a' });
    const pinned = rig.submit({ selector: 'berth.dev/node=n2' });
    const custom = rig.submit({ array: 2, resources: { fpga: 1 } });
    rig.run();
    expect([rig.nodesOf(zoned).length, rig.nodesOf(pinned), rig.nodesOf(custom)]).toEqual([
      40,
      ['n2'],
      ['fpga'],
    ]);
  });

  it('wait again with their raised memory, without holding up the rest of their array', () => {
    rig.join('small', { cpu: 1, memoryGib: 1 });
    rig.join('big', { cpu: 1, memoryGib: 4 });
    const blocker = rig.submit({ memory: '3Gi' });
    const job = rig.submit({ array: 2, memory: '1Gi' });
    rig.run();
    rig.end(rig.attemptsOf(job)[0]!.id, { reason: 'OOM' });
    rig.run();
    expect(rig.why(job).details).toContain('its memory was raised to 2Gi after it ran out');
    rig.finish(blocker);
    rig.run();
    expect(
      rig.attemptsOf(job).map(({ placed }) => [placed.task, placed.node, placed.resources.memoryBytes]),
    ).toEqual([
      [1, 'small', GIB],
      [0, 'big', 2 * GIB],
    ]);
  });

  it('keep their order when each has a size of its own', () => {
    const jobs = Array.from({ length: 40 }, (_, at) =>
      rig.submit({ memory: `${1000 + ((at * 17) % 40) * 20}Mi` }),
    );
    rig.join('a', { cpu: 2 });
    rig.run();
    for (const [at, job] of jobs.entries()) {
      expect(jobs.filter((it) => rig.nodesOf(it).length > 0)).toEqual(jobs.slice(at, at + 2));
      rig.finish(job);
      rig.run();
    }
  });

  it('go in batches, however many wait', () => {
    for (let at = 0; at < 3; at++) rig.join(`n${at}`, { cpu: 1000 });
    rig.submit({ array: 1_000_000 });
    rig.planner.apply(rig.unread.splice(0));
    expect(rig.planner.plan(rig.nowMs).proposals).toHaveLength(1000);
  });

  it('are forgotten once cancelled', () => {
    const job = rig.submit({ array: 3 });
    rig.run();
    rig.cancel(job);
    rig.join('a');
    expect(rig.run()).toBe(0);
  });
});

describe('a worker short of memory', () => {
  it('gets nothing while paused, then only sizes below the withheld one', () => {
    rig.join('a');
    const pause = {
      reason: 'load',
      connection: 'a',
      viewVersion: 1,
      idle: true,
      neededBytes: 4 * GIB,
      freeBytes: GIB,
    } as const;
    rig.record({ type: 'node.paused', data: { node: 'a', ...pause } });
    const [large, small] = [rig.submit({ memory: '4Gi' }), rig.submit({ memory: '1Gi' })];
    expect(rig.run()).toBe(0);
    expect(rig.why(small).details).toEqual([
      'a is paused: it had too little free memory (4Gi needed, 1Gi free)',
    ]);
    rig.record({ type: 'node.resumed', data: { node: 'a', withheldBytes: 4 * GIB } });
    rig.run(60_000);
    expect([rig.nodesOf(large), rig.nodesOf(small)]).toEqual([[], ['a']]);
    expect(rig.why(large)).toMatchObject({
      prospect: 'wait',
      details: [expect.stringContaining('4Gi or more')],
    });
    rig.record({ type: 'node.resumed', data: { node: 'a' } });
    expect(rig.run()).toBe(1);
  });

  it('is vetoed by its latest view, on its current connection alone', () => {
    rig.join('a');
    view('a', 2, 1);
    view('a', 1, 16);
    view('a', 9, 16, 'earlier');
    const job = rig.submit({ memory: '2Gi' });
    expect(rig.run()).toBe(0);
    expect(rig.why(job).summary).toBe('the only node reports too little free memory');
    view('a', 3, 2);
    expect(rig.run()).toBe(1);
  });

  it('takes one task whatever it reported, if it admits when idle', () => {
    rig.join('a', { admitsWhenIdle: true });
    view('a', 1, 1);
    rig.submit({ memory: '2Gi', array: 3 });
    expect(rig.run()).toBe(1);
  });

  it('stays drained whatever view arrives', () => {
    rig.join('a');
    rig.record({ type: 'node.draining', data: { node: 'a', reason: 'maintenance', graceMs: 0 } });
    const job = rig.submit();
    view('a', 1, 16);
    expect(rig.run()).toBe(0);
    expect(rig.why(job)).toMatchObject({ prospect: 'wait', summary: 'the only node is draining' });
  });
});

describe('GPUs', () => {
  it('are shared by fractions, and matched by model', () => {
    rig.join('a', { gpus: ['NVIDIA A100-SXM4-80GB', 'NVIDIA A100-SXM4-80GB'] });
    rig.join('t', { gpus: ['Tesla T4'] });
    const halves = rig.submit({ array: 2, gpu: 0.5, gpuModel: 'a100' });
    const whole = rig.submit({ array: 2, gpu: 1, gpuModel: 'A100' });
    rig.run();
    expect([gpusOf(halves), gpusOf(whole), rig.nodesOf(whole)]).toEqual([[[0], [0]], [[1]], ['a']]);
  });

  it('serve claims and the shorthand from one stock', () => {
    rig.join('a', { gpus: ['H100', 'H100', 'H100'] });
    const claimed = rig.submit({ array: 2, claims: gpuClaims(2) });
    const short = rig.submit({ array: 2, gpu: 1 });
    expect(rig.run()).toBe(2);
    expect(rig.why(claimed)).toMatchObject({
      prospect: 'wait',
      summary: 'the only node cannot allocate the devices of the claim c',
    });
    expect(rig.why(rig.submit({ claims: gpuClaims(4) })).prospect).toBe('never');
    rig.finish(claimed);
    rig.run();
    expect([rig.nodesOf(claimed), rig.nodesOf(short)]).toEqual([['a'], ['a']]);
  });

  it('free a shared device for work on another node', () => {
    const envelope = { apiVersion: 'resource.k8s.io/v1', metadata: { name: 'licence' } };
    const pool = { name: 'p', generation: 0, resourceSliceCount: 1 };
    rig.join('a');
    rig.join('b');
    const claims = [
      { name: 'c', devices: { requests: [{ name: 'r', exactly: { deviceClassName: 'licence' } }] } },
    ];
    rig.apply(
      { ...envelope, kind: 'DeviceClass', spec: {} },
      {
        ...envelope,
        kind: 'ResourceSlice',
        spec: { driver: 'x.io', pool, allNodes: true, devices: [{ name: 'd' }] },
      },
    );
    const [first, second] = ['a', 'b'].map((node) =>
      rig.submit({ claims, selector: `berth.dev/node=${node}` }),
    );
    expect(rig.run()).toBe(1);
    rig.finish(first!);
    rig.run();
    expect(rig.nodesOf(second!)).toEqual(['b']);
  });
});

describe('jobs inside a group', () => {
  it('wait for it, and take resources and devices from its bundles', () => {
    rig.createGroup({ name: 'g', bundles: [{ cpu: 2, gpu: 1, count: 2 }] });
    const job = rig.submit({ group: 'g', array: 9, gpu: 0.5, cpu: 0.5 });
    rig.run();
    expect(rig.why(job)).toMatchObject({ prospect: 'wait', summary: 'group g is waiting for nodes' });
    rig.join('a', { cpu: 8, gpus: ['H100', 'H100', 'H100'] });
    rig.run();
    expect(gpusOf(job).flat()).toEqual([0, 0, 1, 1]);
    expect(rig.why(job).summary).toBe('in group g, both bundles lack room for 0.5 of a GPU');
    rig.end(rig.attemptsOf(job)[0]!.id);
    expect(rig.run()).toBe(1);
  });

  it('keep to one bundle when asked, and to the strategy of a gang', () => {
    rig.join('a');
    rig.join('b');
    rig.createGroup({ name: 'g', strategy: 'STRICT_SPREAD', bundles: [{ cpu: 3, count: 2 }] });
    const pinned = rig.submit({ group: 'g', bundle: 1, array: 2 });
    const gang = rig.submit({ group: 'g', gang: 2, strategy: 'STRICT_SPREAD' });
    rig.run();
    expect(rig.attemptsOf(pinned).map(({ bundle }) => bundle?.index)).toEqual([1, 1]);
    expect(rig.nodesOf(gang).sort()).toEqual(['a', 'b']);
    expect(rig.why(rig.submit({ group: 'g', gang: 7 })).prospect).toBe('never');
  });

  it('give their room to other work when the group is removed', () => {
    rig.join('a');
    rig.createGroup({ name: 'g', bundles: [{ cpu: 4 }] });
    const job = rig.submit();
    rig.run();
    rig.decide((context) => removeGroup(context, rig.cluster.groups.get('g')!));
    rig.run();
    expect(rig.nodesOf(job)).toEqual(['a']);
  });
});

it('explains a wait by count and cause', () => {
  for (let at = 0; at < 12; at++) rig.join(`n${at}`, { labels: { zone: at === 11 ? 'b' : 'a' } });
  for (const node of ['n0', 'n1', 'n2'])
    rig.record({ type: 'node.draining', data: { node, reason: 'maintenance', graceMs: 0 } });
  const job = rig.submit({ array: 9, memory: '10Gi', selector: 'zone=a' });
  rig.run();
  expect(rig.why(job)).toMatchObject({
    prospect: 'wait',
    summary: 'of 12 nodes, 8 have less than 10Gi of memory free, 3 are draining and 1 lacks the label zone=a',
    details: [],
    timedOut: false,
  });
  expect(rig.why(rig.submit({ memory: '17Gi' }))).toMatchObject({
    prospect: 'never',
    summary: 'all 12 nodes have less than 17Gi of memory (they have at most 16Gi)',
  });
  expect(rig.why(rig.submit()).prospect).toBe('fits');
});
