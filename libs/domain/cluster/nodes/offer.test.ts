import { createHash } from 'node:crypto';
import { describe, expect, it } from 'vitest';
import { GENESIS, GPU_DRIVER, gpuSlice } from '#contracts';
import { Auditor } from '../../audit/index.js';
import { TestPlanner } from '../../testing/index.js';
import { loadOf } from '../overview.js';

const GIB = 2 ** 30;
const card = (index, uuid = `GPU-${index}`) => ({
  index,
  uuid,
  model: 'NVIDIA A100-SXM4-40GB',
  memoryBytes: 40 * GIB,
});
const instance = (index, profile, gibibytes) => ({
  index,
  uuid: `MIG-${index}`,
  model: `NVIDIA A100-SXM4-40GB MIG ${profile}`,
  memoryBytes: gibibytes * GIB,
  mig: { profile, parentUuid: 'GPU-0' },
});

function offer(rig, ...gpus) {
  const active = [...rig.cluster.attempts.keys()];
  const stale = rig.join(
    'a',
    { cpu: 64, slices: gpus.length > 0 ? [gpuSlice('a', gpus)] : undefined },
    { active },
  );
  rig.run();
  return stale;
}

function given(...gpus) {
  const rig = new TestPlanner();
  offer(rig, ...gpus);
  return rig;
}

function run(rig, job) {
  const id = rig.submit(job);
  rig.run();
  return id;
}

const uuidsOf = (rig, job) =>
  rig.attemptsOf(job).flatMap(({ placed }) => placed.devices.map(({ gpuUuid }) => gpuUuid));

function violations({ events }) {
  const auditor = new Auditor();
  let { hash } = GENESIS;
  for (const event of events) {
    const text = JSON.stringify(event);
    hash = createHash('sha256')
      .update(hash + text)
      .digest('hex');
    auditor.see({ position: event.position, hash, text });
  }
  auditor.end();
  return auditor.violations;
}

describe('a held GPU', () => {
  it.each([
    ['leaves the offer', [card(1)]],
    ['leaves with all the others', []],
  ])('%s and comes back, and is neither lost nor given twice', (_, left) => {
    const rig = given(card(0), card(1));
    const holders = run(rig, { gpu: 1, array: 2 });
    expect(offer(rig, ...left)).toEqual([]);
    expect(loadOf(rig.cluster).gpuMillis).toEqual({ used: 1000 * left.length, total: 1000 * left.length });
    const next = run(rig, { gpu: 1 });
    rig.restart();
    rig.restartPlanner();

    expect(offer(rig, card(0), card(1))).toEqual([]);
    expect([uuidsOf(rig, holders).sort(), uuidsOf(rig, next)]).toEqual([['GPU-0', 'GPU-1'], []]);
    expect(loadOf(rig.cluster).gpuMillis).toEqual({ used: 2000, total: 2000 });
    rig.finish(holders);
    rig.run();
    expect([uuidsOf(rig, next).length, rig.all('node.died'), violations(rig)]).toEqual([1, [], []]);
  });

  it('is free on its return if its task ended meanwhile', () => {
    const rig = given(card(0));
    const holder = run(rig, { gpu: 1 });
    offer(rig);
    rig.finish(holder);
    const next = run(rig, { gpu: 1 });
    expect(uuidsOf(rig, next)).toEqual([]);
    offer(rig, card(0));
    expect([uuidsOf(rig, next), violations(rig)]).toEqual([['GPU-0'], []]);
  });

  it("is not given to a bundle's tasks while it is gone", () => {
    const rig = given(card(0), card(1));
    rig.createGroup({ name: 'g', bundles: [{ cpu: 2, gpu: 2 }] });
    rig.run();
    offer(rig, card(1));
    const job = run(rig, { group: 'g', gpu: 1, array: 2 });
    expect(uuidsOf(rig, job)).toEqual([]);
    offer(rig, card(0), card(1));
    expect([uuidsOf(rig, job).sort(), violations(rig)]).toEqual([['GPU-0', 'GPU-1'], []]);
  });

  it.each([
    ['under another index', [card(5, 'GPU-0')]],
    ['as its own partition', [instance(1000, '1g.5gb', 5)]],
  ])('cannot be offered %s while its task lives', (_, gpus) => {
    const rig = given(card(0));
    const [{ id }] = rig.attemptsOf(run(rig, { gpu: 1 }));
    offer(rig);
    expect(offer(rig, ...gpus)).toEqual([id]);
  });
});

describe('MIG instances', () => {
  const instances = [instance(1000, '3g.23gb', 23), instance(1001, '1g.5gb', 5)];
  const attributes = `device.attributes["${GPU_DRIVER}"]`;
  const selectors = [
    { cel: { expression: `${attributes}.type == "mig" && ${attributes}.profile == "1g.5gb"` } },
  ];
  const claims = [
    {
      name: 'c',
      devices: { requests: [{ name: 'r', exactly: { deviceClassName: GPU_DRIVER, selectors } }] },
    },
  ];

  it.each([
    [{ gpuModel: '1g.5gb' }, ['MIG-1001']],
    [{ gpuModel: 'A100', gpuMemory: '20Gi' }, ['MIG-1000']],
    [{ claims }, ['MIG-1001']],
    [{ gpuMemory: '24Gi' }, []],
    [{ gpuModel: 'A100 40GB' }, []],
    [{ gpu: 2 }, []],
  ])('give %j these: %j', (job, expected) => {
    const rig = given({ ...card(1), model: 'T4', memoryBytes: 16 * GIB }, ...instances);
    expect(uuidsOf(rig, run(rig, job))).toEqual(expected);
  });
});

it.each([
  [0.3333, 3],
  ['1/3', 3],
  [0.1667, 6],
  [0.1429, 7],
  ['1/7', 7],
  [0.0625, 16],
])('a share of %s fits %i times in a GPU, a core and a custom resource', (share, times) => {
  const rig = new TestPlanner();
  rig.join('a', { cpu: 1, gpus: ['A100'], custom: { licence: 1000 } });
  const job = run(rig, { gang: times, gpu: share, cpu: share, resources: { licence: share } });
  expect(rig.attemptsOf(job)).toHaveLength(times);
});
