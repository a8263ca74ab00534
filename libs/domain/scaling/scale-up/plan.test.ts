import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { countWaiting, giveUp, planScaleUp, scaleDown } from '../index.js';
import { TestFleet } from '../../testing/fleet/index.js';

const instances = (pool) => [...pool.fleet.instances.values()];
const joinAll = (pool, offer?) =>
  instances(pool)
    .filter(({ state }) => state === 'REQUESTED')
    .forEach((one) => pool.boot(one, offer));
const drains = (pool) =>
  scaleDown(pool.cluster, pool.fleet, planScaleUp(pool).neededNodes(), () => 1e9).facts.map(
    ({ data }) => data.instance,
  );

function placedGroup(size, strategy) {
  const pool = new TestFleet().type('one', { cpu: 1 }, { max: size });
  pool.createGroup({ name: 'g', strategy, bundles: [{ cpu: 1, count: size }] });
  pool.launch();
  joinAll(pool);
  expect(pool.placeGroup('g', ...instances(pool).map(({ id }) => id))).toBeUndefined();
  return pool;
}

describe('the mix', () => {
  const priced = () =>
    new TestFleet().type('small', { cpu: 1 }, { price: 1 }).type('large', { cpu: 4 }, { price: 3 });

  it.each([
    [1, { small: 1 }],
    [4, { large: 1 }],
    [9, { large: 2, small: 1 }],
    [402, { large: 100, small: 2 }],
  ])('is the cheapest for %i tasks', (array, mix) => {
    const pool = priced();
    pool.submit({ array });
    expect(pool.launch()).toEqual(mix);
  });

  it('puts small gangs on one large node', () => {
    const pool = priced();
    pool.submit({ gang: 2 });
    pool.submit({ gang: 2 });
    expect(pool.launch()).toEqual({ large: 1 });
  });

  it('takes the smaller of types that have no price', () => {
    const pool = new TestFleet().type('huge', { cpu: 64 }).type('small', { cpu: 1 });
    pool.submit();
    expect(pool.launch()).toEqual({ small: 1 });
  });

  it('heeds selectors, GPU models, fractions and custom resources', () => {
    const pool = priced()
      .type('a100', { cpu: 8, gpu: 2 }, { price: 20, gpuModel: 'A100' })
      .type('t4', { cpu: 8, gpu: 1 }, { price: 5, gpuModel: 'T4' })
      .type('east', { cpu: 1, licence: 1 }, { price: 2, labels: { zone: 'east' } });
    pool.submit({ gpu: 0.5, array: 4, gpuModel: 'a100' });
    pool.submit({ selector: 'zone=east' });
    pool.submit({ resources: { licence: 1 } });
    expect(pool.launch()).toEqual({ a100: 1, east: 2 });
  });

  it.each([
    ['STRICT_SPREAD', { small: 3 }],
    ['STRICT_PACK', { large: 1 }],
  ])('keeps to %s', (strategy, mix) => {
    const pool = priced();
    pool.submit({ gang: 3, strategy });
    expect(pool.launch()).toEqual(mix);
  });

  it('adds nothing while the nodes that it asked for boot', () => {
    const task = fc.record({
      cpu: fc.integer({ min: 1, max: 8 }),
      memory: fc.integer({ min: 1, max: 16 }).map((n) => `${n}Gi`),
      array: fc.integer({ min: 1, max: 6 }),
    });
    fc.assert(
      fc.property(fc.array(task, { minLength: 1, maxLength: 5 }), (jobs) => {
        const pool = new TestFleet()
          .type('c', { cpu: 16, memory: '16Gi' }, { price: 10 })
          .type('m', { cpu: 8, memory: '32Gi' }, { price: 9 })
          .type('s', { cpu: 3, memory: '7Gi' }, { price: 3 });
        jobs.forEach((job) => pool.submit(job));
        expect(pool.launch()).not.toEqual({});
        expect(pool.launch()).toEqual({});
      }),
      { seed: 1, numRuns: 60 },
    );
  });
});

describe('bounds', () => {
  it('keeps the minimum, and places work on it', () => {
    const pool = new TestFleet().type('one', { cpu: 1 }, { min: 2 });
    pool.submit({ array: 3 });
    expect(pool.launch()).toEqual({ one: 3 });
    expect(pool.launch()).toEqual({});
  });

  it('drains down to the minimum and no further', () => {
    const pool = new TestFleet().type('one', { cpu: 1 }, { min: 3 });
    pool.launch();
    joinAll(pool);
    expect(drains(pool)).toEqual([]);
    pool.type('one', { cpu: 1 }, { min: 1 });
    expect(drains(pool)).toHaveLength(2);
  });

  it('stops at the maximum and says so', () => {
    const pool = new TestFleet().type('one', { cpu: 1 }, { max: 2 });
    const job = pool.submit({ array: 5 });
    expect(pool.launch()).toEqual({ one: 2 });
    expect(pool.why(job)).toBe(
      'waiting for 2 nodes of type one; the maximum of one (max 2) allows no more nodes',
    );
  });

  it('launches no part of a gang that the maximum cannot hold', () => {
    const pool = new TestFleet().type('one', { cpu: 1 }, { max: 3 });
    const gang = pool.submit({ gang: 4 });
    pool.submit();
    expect(pool.launch()).toEqual({ one: 1 });
    expect(pool.why(gang)).toMatch(/leaves too few for all of it/);
  });

  it('bounds the launches in flight', () => {
    const pool = new TestFleet().type('one', { cpu: 1 });
    pool.submit({ array: 7 });
    expect([pool.launch(4), pool.launch(4)]).toEqual([{ one: 4 }, {}]);
    joinAll(pool);
    expect(pool.launch(4)).toEqual({ one: 3 });
  });

  it('stops launching a type whose real nodes turn out too small', () => {
    const pool = new TestFleet().type('one', { cpu: 1, memory: '4Gi' });
    const job = pool.submit({ memory: '4Gi' });
    pool.launch();
    joinAll(pool, { resources: { cpuMillis: 1000, memoryBytes: 3.8 * 2 ** 30 } });
    expect(pool.launch()).toEqual({});
    expect(pool.why(job)).toBe(
      'no node type could serve it: the only node type has less than 4Gi of memory (it has 3.8Gi)',
    );
  });

  it('reaches every job of a long queue in turn', () => {
    const pool = new TestFleet().type('one', { cpu: 1 });
    const jobs = Array.from({ length: 100 }, () => pool.submit());
    const turns = Array.from({ length: 10 }, (_, turn) => planScaleUp(pool, { jobs: 30, turn }).pending);
    expect(Math.max(...turns.map(({ length }) => length))).toBeLessThanOrEqual(30);
    expect(new Set(turns.flat().map(({ owner }) => owner.id))).toEqual(new Set(jobs));
  });

  it('names a provider that is not configured', () => {
    const pool = new TestFleet().type('one', { cpu: 1 }, { provider: 'nimbus' });
    const job = pool.submit();
    expect(pool.launch()).toEqual({});
    expect(pool.why(job)).toMatch(/no provider named nimbus/);
  });
});

describe('hard cases', () => {
  it('keeps the early nodes of a gang until the late ones come', () => {
    const pool = new TestFleet().type('one', { cpu: 1 });
    const gang = pool.submit({ gang: 8 });
    expect(pool.launch()).toEqual({ one: 8 });
    instances(pool)
      .slice(0, 6)
      .forEach((one) => pool.boot(one));
    expect([pool.launch(), drains(pool), pool.why(gang)]).toEqual([
      {},
      [],
      'waiting for 2 nodes of type one',
    ]);
  });

  it.each(['PACK', 'SPREAD', 'STRICT_SPREAD'])(
    'launches one node for one lost bundle of a %s group',
    (strategy) => {
      const pool = placedGroup(50, strategy).type('one', { cpu: 1 });
      pool.lose('one-8');
      expect([pool.launch(), pool.launch()]).toEqual([{ one: 1 }, {}]);
    },
  );

  it.each([
    ['PACK', {}],
    ['PACK', { gang: 2, cpu: 0.5, strategy: 'STRICT_PACK' }],
    ['STRICT_SPREAD', { gang: 2, cpu: 0.5 }],
    ['STRICT_SPREAD', { gang: 2, cpu: 0.5, strategy: 'STRICT_PACK' }],
  ])('gives the last node to the repair of a %s group, before the urgent job %j', (strategy, shape) => {
    const pool = placedGroup(2, strategy).type('one', { cpu: 1 }, { max: 3 });
    const urgent = pool.submit({ ...shape, priority: 10 });
    pool.lose('one-2');
    expect(pool.launch()).toEqual({ one: 1 });
    expect(pool.fleet.decisions.at(-1).reason).toBe('for group g');
    expect(pool.why('g')).toBe('waiting for 1 node of type one');
    expect(pool.why(urgent)).toMatch(/one \(max 3\)/);
    expect(pool.why(urgent)).not.toMatch(/waiting for/);
  });

  it("counts a waiting group's bundles, and not the tasks inside it", () => {
    const pool = new TestFleet().type('one', { cpu: 1 });
    pool.createGroup({ name: 'g', bundles: [{ cpu: 1, count: 2 }] });
    pool.submit({ group: 'g', array: 10 });
    pool.submit({ gang: 3 });
    expect([countWaiting(pool.cluster), pool.launch()]).toEqual([5, { one: 5 }]);
  });

  it('explains a group that fits no type, and serves the rest', () => {
    const pool = new TestFleet().type('one', { cpu: 1 });
    pool.apply({ kind: 'Group', name: 'g', bundles: [{ cpu: 1 }, { cpu: 2 }] });
    pool.submit({ array: 2 });
    expect(pool.launch()).toEqual({ one: 2 });
    expect(pool.why('g')).toBe(
      'no node type could serve it: the only node type has fewer than 2 cores (it has 1)',
    );
  });

  it('tries the next type while one is sold out, and the first again afterwards', () => {
    const pool = new TestFleet()
      .type('cheap', { cpu: 1 }, { price: 1 })
      .type('dear', { cpu: 1 }, { price: 2 });
    pool.submit();
    expect(pool.launch()).toEqual({ cheap: 1 });
    pool.recordScaling(giveUp(pool.fleet, instances(pool)[0], 'launch', 'sold out', pool.nowMs));
    expect(pool.launch()).toEqual({ dear: 1 });
    pool.nowMs += 10_000;
    pool.submit();
    expect(pool.launch()).toEqual({ cheap: 1 });
  });

  it('replaces a preempted node at once, even at the maximum', () => {
    const pool = placedGroup(3, 'STRICT_SPREAD');
    pool.drain('one-2', { reason: 'preemption', deadline: '2m' });
    expect(pool.launch()).toEqual({ one: 1 });
    joinAll(pool);
    expect([pool.launch(), drains(pool)]).toEqual([{}, []]);
  });

  it('launches for the raised reservation of a task that ran out of memory', () => {
    const pool = new TestFleet()
      .type('small', { cpu: 1, memory: '2Gi' })
      .type('big', { cpu: 1, memory: '8Gi' });
    const job = pool.submit({ memory: '2Gi' });
    expect(pool.launch()).toEqual({ small: 1 });
    joinAll(pool);
    const [attempt] = pool.start(job, 'small-1');
    pool.end(attempt, { reason: 'OOM' });
    expect(pool.launch()).toEqual({ big: 1 });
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
    const pool = new TestFleet().type('plain', { cpu: 8 }, { price: 1 });
    pool.apply({ ...api, kind: 'DeviceClass', metadata: { name: 'any' }, spec: {} });
    return pool;
  };

  it('are served by the devices of a type, booting or joined', () => {
    const pool = withClass().type('fpga', { cpu: 8 }, { price: 2, devices: [slice(2, { nodeName: 'any' })] });
    pool.submit({ claims, array: 5 });
    expect([pool.launch(), pool.launch()]).toEqual([{ fpga: 3 }, {}]);
    joinAll(pool);
    expect(pool.launch()).toEqual({});
  });

  it('bring up no more nodes than shared devices can serve', () => {
    const pool = withClass();
    pool.apply(slice(2, { allNodes: true }));
    pool.submit({ claims, cpu: 8, array: 10 });
    expect([pool.launch(), pool.launch()]).toEqual([{ plain: 2 }, {}]);
  });

  it('bring up nothing when the search runs out of steps', () => {
    const pool = withClass().type('fpga', { cpu: 8 }, { devices: [slice(128, { nodeName: 'any' })] });
    const range = `[${Array.from({ length: 60 }, (_, at) => at)}]`;
    const selectors = [
      { cel: { expression: `${range}.all(a, ${range}.all(b, a + b >= 0 && device.driver != ""))` } },
    ];
    const requests = Array.from({ length: 8 }, (_, at) => ({
      name: `r${at}`,
      exactly: { deviceClassName: 'any', count: 4, selectors },
    }));
    const job = pool.submit({ claims: [{ name: 'c', devices: { requests } }] });
    expect(pool.launch()).toEqual({});
    expect(pool.why(job)).toMatch(/timed out/);
  });
});
