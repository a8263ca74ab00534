import { describe, expect, it } from 'vitest';
import { TestFleet } from '../../testing/fleet/index.js';
import { planScaleUp, scaleDown, sizeOf } from '../index.js';

function poolWith(...projects: object[]) {
  const pool = new TestFleet().type('one', { cpu: 1 });
  pool.apply(...projects.map((fields) => ({ kind: 'Project', name: 'a', ...fields })));
  return pool;
}

function withGpus(pool, ...models: string[]) {
  for (const [at, model] of models.entries())
    pool.type(model.toLowerCase(), { cpu: 1, gpu: 1 }, { gpuModel: `NVIDIA ${model} 80GB`, price: 1 + at });
  return pool;
}

const bootAll = (pool) => [...pool.fleet.instances.values()].map((one) => (pool.boot(one), one.id));
const idleDrains = (pool) =>
  scaleDown(pool.cluster, pool.fleet, planScaleUp(pool).neededNodes(), () => 1e9).facts.length;

describe('a project at its limit, with a long queue', () => {
  function atLimit() {
    const pool = poolWith({ limit: { cpu: 2 } });
    pool.join('own', { cpu: 2 });
    pool.start(pool.submit({ project: 'a', cpu: 2 }), 'own');
    pool.submit({ project: 'a', array: 1000 });
    pool.submit({ project: 'a', gang: 2 });
    return { pool, last: Array.from({ length: 100 }, () => pool.submit({ project: 'a' })).at(-1) };
  }

  it('launches nothing, and says why', () => {
    const { pool, last } = atLimit();
    expect(pool.launch()).toEqual({});
    expect(pool.why(last)).toBe('no node is launched for it: project a is at its limit of 2 cores');
    expect(sizeOf(planScaleUp(pool).overLimit)).toBe(1102);
  });

  it('does not stand in the way of another project', () => {
    const { pool } = atLimit();
    pool.submit({ project: 'b', array: 3 });
    expect(pool.launch()).toEqual({ one: 3 });
  });

  it('launches when the limit is raised, and lets the nodes go when it is lowered', () => {
    const { pool } = atLimit();
    pool.apply({ kind: 'Project', name: 'a', limit: { cpu: 5 } });
    expect([pool.launch(), pool.launch()]).toEqual([{ one: 3 }, {}]);
    bootAll(pool);
    expect(idleDrains(pool)).toBe(0);
    pool.apply({ kind: 'Project', name: 'a', limit: { cpu: 3 } });
    expect(idleDrains(pool)).toBe(2);
  });
});

describe('a queue counts up to what is left of', () => {
  it("the project's limit", () => {
    const pool = poolWith({ limit: { cpu: 4 } });
    const job = pool.submit({ project: 'a', array: 100 });
    expect(pool.launch()).toEqual({ one: 4 });
    expect(pool.why(job)).toBe(
      'waiting for 4 nodes of type one; no node is launched for 96 of its tasks: with the work ahead, project a is at its limit of 4 cores',
    );
  });

  it("each owner's limit", () => {
    const pool = poolWith({ ownerLimit: { cpu: 2 } });
    for (pool.actor of ['ann', 'bob']) pool.submit({ project: 'a', array: 100 });
    expect(pool.launch()).toEqual({ one: 4 });
  });

  it("a parent's limit, which its children share by weight", () => {
    const pool = poolWith(
      { name: 'lab', limit: { cpu: 8 } },
      { parent: 'lab', weight: 3 },
      { name: 'b', parent: 'lab' },
    );
    pool.type('other', { cpu: 1 }, { labels: { disk: 'ssd' }, price: 1 });
    pool.join('own', { cpu: 0.5 });
    pool.submit({ project: 'a', array: 100 });
    pool.submit({ project: 'b', array: 100, selector: 'disk=ssd', priority: 100 });
    expect(pool.launch()).toEqual({ one: 6, other: 2 });
  });

  it('a limit that takes a gang or group whole or not at all', () => {
    const pool = poolWith({ name: 'default', limit: { cpu: 5 } });
    pool.submit({ gang: 3 });
    pool.createGroup({ name: 'g', bundles: [{ cpu: 1, count: 3 }] });
    expect(pool.launch()).toEqual({ one: 3 });
    expect(pool.why('g')).toMatch(/it needs 3 cores, and project default has 2 cores left/);
  });

  it('the limit, by the same first jobs in each window of the queue', () => {
    const pool = poolWith({ limit: { cpu: 2 } });
    const submit = (count: number, job: object) => Array.from({ length: count }, () => pool.submit(job));
    submit(30, { project: 'b' });
    submit(30, { project: 'a' });
    const first = submit(2, { project: 'a', priority: 1 });
    submit(30, { project: 'a' });
    for (let turn = 0; turn < 10; turn++) {
      const taken = planScaleUp(pool, { jobs: 30, turn }).pending.filter(
        ({ owner }) => owner.project === 'a',
      );
      expect(taken.map(({ owner }) => owner.id)).toEqual(first);
    }
  });

  it('the limit, without what a spot notice is about to take away', () => {
    const pool = poolWith({ limit: { cpu: 1 } });
    pool.join('spot', { cpu: 1 });
    pool.start(pool.submit({ project: 'a', array: 10 }), 'spot');
    pool.drain('spot', { reason: 'preemption', deadline: '2m' });
    expect(pool.launch()).toEqual({ one: 1 });
  });
});

describe('work that gets no node leaves its part of the limit', () => {
  it('when no type suits it', () => {
    const pool = poolWith({ limit: { cpu: 2 } });
    const [unsuited] = Array.from({ length: 20 }, (_, at) =>
      pool.submit({ project: 'a', selector: `rack=${at}` }),
    );
    pool.submit({ project: 'a', array: 10 });
    expect(pool.launch()).toEqual({ one: 2 });
    expect(pool.why(unsuited)).toMatch(/^no node type could serve it/);
  });

  it('when its type is at its maximum', () => {
    const pool = poolWith({ limit: { cpu: 4 } }).type('gpu', { cpu: 1, gpu: 1 }, { max: 1, price: 9 });
    const job = pool.submit({ project: 'a', gpu: 1, array: 10 });
    pool.submit({ project: 'a', array: 10 });
    expect(pool.launch()).toEqual({ gpu: 1, one: 3 });
    expect(pool.why(job)).toMatch(
      /gpu \(max 1\) allows no more nodes; no node is launched for 6 of its tasks/,
    );
  });
});

describe('under a limit on GPU models', () => {
  it.each([
    [{ H100: 2 }, ['H100'], {}, { h100: 2 }],
    [{ H100: 0 }, ['H100'], {}, {}],
    [{ H100: 0 }, ['H100', 'A100'], {}, { a100: 10 }],
    [{ H100: 2 }, ['H100', 'A100'], {}, { h100: 2, a100: 8 }],
    [{ H100: 2 }, ['A100', 'H100'], {}, { a100: 10 }],
    [{ H100: 2, A100: 3 }, ['H100', 'A100'], {}, { h100: 2, a100: 3 }],
    [{ H100: 2 }, ['H100', 'A100'], { gpuModel: 'H100' }, { h100: 2 }],
  ])('of %j, with the types %j, ten tasks with %j get %j', (gpuModels, models, fields, launched) => {
    const pool = withGpus(poolWith({ limit: { gpuModels } }), ...models);
    pool.submit({ project: 'a', gpu: 1, array: 10, ...fields });
    expect([pool.launch(), pool.launch()]).toEqual([launched, {}]);
  });

  it.each(['PACK', 'STRICT_PACK', 'STRICT_SPREAD'])(
    'a %s gang gets the model that is allowed',
    (strategy) => {
      const pool = withGpus(poolWith({ limit: { gpuModels: { H100: 0 } } }), 'H100', 'A100');
      pool.submit({ project: 'a', gpu: 0.5, cpu: 0.5, gang: 2, strategy });
      expect(Object.keys(pool.launch())).toEqual(['a100']);
    },
  );

  it('GPUs that are claimed count too', () => {
    const pool = withGpus(poolWith({ limit: { gpu: 2 } }), 'H100');
    const requests = [{ name: 'gpu', exactly: { deviceClassName: 'gpu.berth.dev' } }];
    pool.submit({ project: 'a', array: 10, claims: [{ name: 'card', devices: { requests } }] });
    expect(pool.launch()).toEqual({ h100: 2 });
  });
});

it('gives a scarce node to the project that is below its share, whatever the priorities', () => {
  const pool = new TestFleet().type('one', { cpu: 1 }, { max: 2 });
  pool.join('own', { cpu: 1 });
  pool.start(pool.submit({ project: 'a' }), 'own');
  pool.submit({ project: 'a', gang: 2, priority: 1000, strategy: 'STRICT_SPREAD' });
  const job = pool.submit({ project: 'b', gang: 2, strategy: 'STRICT_SPREAD' });
  expect(pool.launch()).toEqual({ one: 2 });
  expect(pool.why(job)).toBe('waiting for 2 nodes of type one');
});

describe('a node with maintenance ahead', () => {
  it.each([
    [{ timeout: '30m' }, {}],
    [{ timeout: '2h' }, { one: 1 }],
    [{}, { one: 1 }],
    [{ gang: 2, cpu: 0.5, strategy: 'STRICT_PACK', timeout: '30m' }, {}],
    [{ gang: 2, cpu: 0.5, strategy: 'STRICT_PACK' }, { one: 1 }],
  ])('leaves a job with %j to launch %j', (job, launched) => {
    const pool = new TestFleet().type('one', { cpu: 1 });
    pool.join('own');
    pool.drain('own', { atMs: pool.nowMs + 3_600_000 });
    pool.submit({ timeout: '1m' });
    pool.submit(job);
    expect(pool.launch()).toEqual(launched);
  });
});
