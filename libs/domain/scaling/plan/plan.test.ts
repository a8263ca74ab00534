import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { giveUp, neededNodes, planScaling, scaleDown } from '../index.js';
import { Scene } from '../scene/index.js';

const instances = (scene) => [...scene.fleet.instances.values()];
const joinAll = (scene, offer?) =>
  instances(scene)
    .filter(({ state }) => state === 'REQUESTED')
    .forEach((one) => scene.join(one, offer));
const drains = (scene) =>
  scaleDown(scene.cluster, scene.fleet, { idleMs: () => 1e9, needed: neededNodes(scene.plan()) }).facts.map(
    ({ data }) => data.instance,
  );

function place(scene, job, task, node, cpuMillis = 1000) {
  const attempt = { attempt: `${job}-${task}`, job, project: 'default', task, number: 1, node };
  scene.happen({ type: 'attempt.placed', data: { ...attempt, resources: { cpuMillis, memoryBytes: 0 } } });
  return attempt;
}

function placedGroup(size, strategy) {
  const scene = new Scene().type('one', { cpu: 1 }, { max: size });
  scene.apply({ kind: 'Group', name: 'g', strategy, bundles: [{ cpu: 1, count: size }] });
  scene.launch();
  joinAll(scene);
  const group = { group: 'g', project: 'default' };
  instances(scene).forEach(({ id }, bundle) =>
    scene.happen({ type: 'bundle.placed', data: { ...group, bundle, node: id } }),
  );
  scene.happen({ type: 'group.placed', data: group });
  return scene;
}

describe('the mix', () => {
  const priced = () =>
    new Scene().type('small', { cpu: 1 }, { price: 1 }).type('large', { cpu: 4 }, { price: 3 });

  it.each([
    [1, { small: 1 }],
    [4, { large: 1 }],
    [9, { large: 2, small: 1 }],
    [402, { large: 100, small: 2 }],
  ])('is the cheapest for %i tasks', (array, mix) => {
    const scene = priced();
    scene.job({ array });
    expect(scene.launch()).toEqual(mix);
  });

  it('puts small gangs on one large node', () => {
    const scene = priced();
    scene.job({ gang: 2 });
    scene.job({ gang: 2 });
    expect(scene.launch()).toEqual({ large: 1 });
  });

  it('takes the smaller of types that have no price', () => {
    const scene = new Scene().type('huge', { cpu: 64 }).type('small', { cpu: 1 });
    scene.job();
    expect(scene.launch()).toEqual({ small: 1 });
  });

  it('heeds selectors, GPU models, fractions and custom resources', () => {
    const scene = priced()
      .type('a100', { cpu: 8, gpu: 2 }, { price: 20, gpuModel: 'A100' })
      .type('t4', { cpu: 8, gpu: 1 }, { price: 5, gpuModel: 'T4' })
      .type('east', { cpu: 1, licence: 1 }, { price: 2, labels: { zone: 'east' } });
    scene.job({ gpu: 0.5, array: 4, gpuModel: 'a100' });
    scene.job({ selector: 'zone=east' });
    scene.job({ resources: { licence: 1 } });
    expect(scene.launch()).toEqual({ a100: 1, east: 2 });
  });

  it.each([
    ['STRICT_SPREAD', { small: 3 }],
    ['STRICT_PACK', { large: 1 }],
  ])('keeps to %s', (strategy, mix) => {
    const scene = priced();
    scene.job({ gang: 3, strategy });
    expect(scene.launch()).toEqual(mix);
  });

  it('adds nothing while the nodes that it asked for boot', () => {
    const task = fc.record({
      cpu: fc.integer({ min: 1, max: 8 }),
      memory: fc.integer({ min: 1, max: 16 }).map((n) => `${n}Gi`),
      array: fc.integer({ min: 1, max: 6 }),
    });
    fc.assert(
      fc.property(fc.array(task, { minLength: 1, maxLength: 5 }), (jobs) => {
        const scene = new Scene()
          .type('c', { cpu: 16, memory: '16Gi' }, { price: 10 })
          .type('m', { cpu: 8, memory: '32Gi' }, { price: 9 })
          .type('s', { cpu: 3, memory: '7Gi' }, { price: 3 });
        jobs.forEach((job) => scene.job(job));
        expect(scene.launch()).not.toEqual({});
        expect(scene.launch()).toEqual({});
      }),
      { seed: 1, numRuns: 60 },
    );
  });
});

describe('bounds', () => {
  it('keeps the minimum, and seats work on it', () => {
    const scene = new Scene().type('one', { cpu: 1 }, { min: 2 });
    scene.job({ array: 3 });
    expect(scene.launch()).toEqual({ one: 3 });
    expect(scene.launch()).toEqual({});
  });

  it('drains down to the minimum and no further', () => {
    const scene = new Scene().type('one', { cpu: 1 }, { min: 3 });
    scene.launch();
    joinAll(scene);
    expect(drains(scene)).toEqual([]);
    scene.type('one', { cpu: 1 }, { min: 1 });
    expect(drains(scene)).toHaveLength(2);
  });

  it('stops at the maximum and says so', () => {
    const scene = new Scene().type('one', { cpu: 1 }, { max: 2 });
    const job = scene.job({ array: 5 });
    expect(scene.launch()).toEqual({ one: 2 });
    expect(scene.why(job)).toBe(
      'waiting for 2 nodes of type one; the maximum of one (max 2) allows no more nodes',
    );
  });

  it('launches no part of a gang that the maximum cannot hold', () => {
    const scene = new Scene().type('one', { cpu: 1 }, { max: 3 });
    const gang = scene.job({ gang: 4 });
    scene.job();
    expect(scene.launch()).toEqual({ one: 1 });
    expect(scene.why(gang)).toMatch(/leaves too few for all of it/);
  });

  it('bounds the launches in flight', () => {
    const scene = new Scene().type('one', { cpu: 1 });
    scene.job({ array: 7 });
    expect([scene.launch(4), scene.launch(4)]).toEqual([{ one: 4 }, {}]);
    joinAll(scene);
    expect(scene.launch(4)).toEqual({ one: 3 });
  });

  it('stops launching a type whose real nodes turn out too small', () => {
    const scene = new Scene().type('one', { cpu: 1, memory: '4Gi' });
    const job = scene.job({ memory: '4Gi' });
    scene.launch();
    joinAll(scene, { resources: { cpuMillis: 1000, memoryBytes: 3.8 * 2 ** 30 } });
    expect(scene.launch()).toEqual({});
    expect(scene.why(job)).toBe('no node type could serve it (1 node type: 1 lacks memory)');
  });

  it('reaches every job of a long queue in turn', () => {
    const scene = new Scene().type('one', { cpu: 1 });
    const jobs = Array.from({ length: 100 }, () => scene.job());
    const turns = Array.from({ length: 10 }, (_, turn) => planScaling(scene, { jobs: 30, turn }).works);
    expect(Math.max(...turns.map(({ length }) => length))).toBeLessThanOrEqual(30);
    expect(new Set(turns.flat().map(({ name }) => name))).toEqual(new Set(jobs));
  });

  it('names a provider that is not configured', () => {
    const scene = new Scene().type('one', { cpu: 1 }, { provider: 'nimbus' });
    const job = scene.job();
    expect(scene.launch()).toEqual({});
    expect(scene.why(job)).toMatch(/no provider named nimbus/);
  });
});

describe('hard cases', () => {
  it('keeps the early nodes of a gang until the late ones come', () => {
    const scene = new Scene().type('one', { cpu: 1 });
    const gang = scene.job({ gang: 8 });
    expect(scene.launch()).toEqual({ one: 8 });
    instances(scene)
      .slice(0, 6)
      .forEach((one) => scene.join(one));
    expect([scene.launch(), drains(scene), scene.why(gang)]).toEqual([
      {},
      [],
      'waiting for 2 nodes of type one',
    ]);
  });

  it.each(['PACK', 'SPREAD', 'STRICT_SPREAD'])(
    'launches one node for one lost bundle of a %s group',
    (strategy) => {
      const scene = placedGroup(50, strategy).type('one', { cpu: 1 });
      const lost = {
        group: 'g',
        project: 'default',
        node: 'one-8',
        reason: 'node-lost',
        bundles: [7],
        yieldAtMs: 0,
      };
      scene.happen(
        { type: 'node.died', data: { node: 'one-8', reason: 'silent' } },
        { type: 'group.rescheduling', data: lost },
      );
      expect([scene.launch(), scene.launch()]).toEqual([{ one: 1 }, {}]);
    },
  );

  it('explains a group that fits no type, and serves the rest', () => {
    const scene = new Scene().type('one', { cpu: 1 });
    scene.apply({ kind: 'Group', name: 'g', bundles: [{ cpu: 1 }, { cpu: 2 }] });
    scene.job({ array: 2 });
    expect(scene.launch()).toEqual({ one: 2 });
    expect(scene.why('g')).toBe('no node type could serve it (1 node type: 1 lacks cpu)');
  });

  it('tries the next type while one is sold out, and the first again afterwards', () => {
    const scene = new Scene().type('cheap', { cpu: 1 }, { price: 1 }).type('dear', { cpu: 1 }, { price: 2 });
    scene.job();
    expect(scene.launch()).toEqual({ cheap: 1 });
    scene.record(giveUp(scene.fleet, instances(scene)[0], 'launch', 'sold out', scene.nowMs));
    expect(scene.launch()).toEqual({ dear: 1 });
    scene.nowMs += 10_000;
    scene.job();
    expect(scene.launch()).toEqual({ cheap: 1 });
  });

  it('replaces a preempted node at once, even at the maximum', () => {
    const scene = placedGroup(3, 'STRICT_SPREAD');
    scene.happen({
      type: 'node.draining',
      data: { node: 'one-2', reason: 'preemption', deadlineAtMs: 2e6, graceMs: 0 },
    });
    expect(scene.launch()).toEqual({ one: 1 });
    joinAll(scene);
    expect([scene.launch(), drains(scene)]).toEqual([{}, []]);
  });

  it('launches for the raised reservation of a task that ran out of memory', () => {
    const scene = new Scene().type('small', { cpu: 1, memory: '2Gi' }).type('big', { cpu: 1, memory: '8Gi' });
    const job = scene.job({ memory: '2Gi' });
    expect(scene.launch()).toEqual({ small: 1 });
    joinAll(scene);
    const attempt = place(scene, job, 0, 'small-1');
    const verdict = { outcome: 'REQUEUED', spends: 'escalation', memoryBytes: 2 ** 32 };
    scene.happen({ type: 'attempt.ended', data: { ...attempt, reason: 'OOM', verdict } });
    expect(scene.launch()).toEqual({ big: 1 });
  });
});

describe('device claims', () => {
  const api = { apiVersion: 'resource.k8s.io/v1' };
  const slice = (count, reach) => ({
    ...api,
    kind: 'ResourceSlice',
    metadata: { name: 'fpga' },
    spec: {
      driver: 'fpga.example.com',
      pool: { name: 'fpga', resourceSliceCount: 1 },
      ...reach,
      devices: Array.from({ length: count }, (_, at) => ({ name: `d${at}` })),
    },
  });
  const claims = [{ name: 'c', devices: { requests: [{ name: 'r', exactly: { deviceClassName: 'any' } }] } }];
  const withClass = () => {
    const scene = new Scene().type('plain', { cpu: 8 }, { price: 1 });
    scene.apply({ ...api, kind: 'DeviceClass', metadata: { name: 'any' }, spec: {} });
    return scene;
  };

  it('are served by the devices of a type, booting or joined', () => {
    const scene = withClass().type(
      'fpga',
      { cpu: 8 },
      { price: 2, devices: [slice(2, { nodeName: 'any' })] },
    );
    scene.job({ claims, array: 5 });
    expect([scene.launch(), scene.launch()]).toEqual([{ fpga: 3 }, {}]);
    joinAll(scene);
    expect(scene.launch()).toEqual({});
  });

  it('bring up no more nodes than shared devices can serve', () => {
    const scene = withClass();
    scene.apply(slice(2, { allNodes: true }));
    scene.job({ claims, cpu: 8, array: 10 });
    expect([scene.launch(), scene.launch()]).toEqual([{ plain: 2 }, {}]);
  });

  it('bring up nothing when the search runs out of steps', () => {
    const scene = withClass().type('fpga', { cpu: 8 }, { devices: [slice(128, { nodeName: 'any' })] });
    const range = `[${Array.from({ length: 60 }, (_, at) => at)}]`;
    const selectors = [
      { cel: { expression: `${range}.all(a, ${range}.all(b, a + b >= 0 && device.driver != ""))` } },
    ];
    const requests = Array.from({ length: 8 }, (_, at) => ({
      name: `r${at}`,
      exactly: { deviceClassName: 'any', count: 4, selectors },
    }));
    const job = scene.job({ claims: [{ name: 'c', devices: { requests } }] });
    expect(scene.launch()).toEqual({});
    expect(scene.why(job)).toMatch(/timed out/);
  });
});
