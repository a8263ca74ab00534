import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, describe, expect, it } from 'vitest';
import type { History } from '#domain/whatif';
import { changesOf, loadObjects } from './changes.js';
import type { WhatifFlags } from './flags.js';
import { nodeOf, poolOf, shapeOf } from './fleet/nodes.js';
import { withPrices } from './fleet/prices.js';
import { specOf } from './logs/log.js';

const GIB = 2 ** 30;
const H100 = 'NVIDIA H100 80GB HBM3';
const folder = mkdtempSync(join(tmpdir(), 'berth-changes-'));
afterAll(() => rmSync(folder, { recursive: true }));

const gpuNode = (name: string, model: string) =>
  nodeOf(name, { cpuMillis: 64_000, memoryBytes: 512 * GIB, gpus: Array(8).fill(model), pricePerHour: 30 });
const spec = specOf(
  {
    cpuMillis: 1000,
    memoryBytes: GIB,
    custom: { licence: 1000 },
    gpu: { count: 1, shareMillis: 1000, models: ['A100'] },
  },
  1,
);
const history: History = {
  jobs: ['vision', 'speech'].map((id) => ({
    id,
    project: id,
    owner: 'ann',
    submitMs: 0,
    spec,
    task: { runMs: 1 },
  })),
  nodes: [gpuNode('h-1', H100), gpuNode('a-01', 'A100'), gpuNode('a-02', 'A100')],
  skipped: [],
  notes: [],
};

async function changes(flags: WhatifFlags, file?: string) {
  const apply = file === undefined ? [] : [join(folder, 'objects.yaml')];
  if (file !== undefined) writeFileSync(apply[0]!, file);
  return changesOf(history, { ...flags, apply }, await loadObjects(apply));
}
const added = async (flags: WhatifFlags, file?: string) =>
  (await changes(flags, file)).scenario.addNodes!.map(shapeOf);

describe('changes to the fleet', () => {
  it('adds exactly so many GPUs, in copies of a node that has them', async () => {
    const { scenario, told, notes } = await changes({ addGpus: ['h100=12'] });
    expect(scenario.addNodes!.map(shapeOf)).toMatchObject([
      { cpuMillis: 64_000, gpus: Array(8).fill(H100), pricePerHour: 30 },
      { gpus: Array(4).fill(H100) },
    ]);
    expect(told).toEqual([`add 2 nodes (in all 128 cores, 1Ti of memory, 12 ${H100} GPUs)`]);
    expect(notes).toEqual([expect.stringContaining('2 jobs asked for another model')]);
  });

  it.each([
    ['gpu-model=A100,price=9', { cpuMillis: 64_000, gpus: Array(8).fill('A100'), pricePerHour: 9 }],
    ['like=h-1,gpu=2,label=zone=b', { gpus: [H100, H100], labels: { zone: 'b' }, pricePerHour: 30 }],
    ['cpu=8,memory=1Gi,licence=2', { gpus: [], custom: { licence: 2000 }, pricePerHour: undefined }],
    ['cpu=8,memory=1Gi,gpu=1,gpuModel=B200,gpu-memory=180Gi', { gpus: ['B200'], gpuMemoryBytes: 180 * GIB }],
  ])('adds %s', async (typed, shape) => {
    expect(await added({ addNodes: [`count=2,${typed}`] })).toMatchObject([shape, shape]);
  });

  it('adds nodes of a NodeType from a file', async () => {
    const file =
      '{kind: NodeType, name: big, provider: ec2, max: 1, price: 3, resources: {cpu: 96, memory: 1Ti}}';
    expect(await added({ addNodes: ['like=big'] }, file)).toMatchObject([
      { cpuMillis: 96_000, pricePerHour: 3, labels: { 'berth.dev/type': 'big' } },
    ]);
    await expect(changes({}, file)).rejects.toThrow('--add-nodes like=big');
  });

  it.each([
    [['a-[01-02]'], ['a-01', 'a-02']],
    [['gpu-model=A100'], ['a-01', 'a-02']],
    [
      ['a-02', 'gpu-model=A100,count=1'],
      ['a-02', 'a-01'],
    ],
  ])('removes %j', async (removeNodes, names) => {
    expect((await changes({ removeNodes })).scenario.removeNodes).toEqual(names);
  });

  it('resizes the pool of an SWF log, and its price', () => {
    const log = { ...history, nodes: [poolOf(100_000, 10)] };
    const flags = { swf: 'log', addNodes: ['count=2,cpu=15,price=4'], removeNodes: ['cpu=50'] };
    const { scenario, told } = changesOf(log, flags, []);
    expect(scenario.addNodes!.map(shapeOf)).toMatchObject([{ cpuMillis: 80_000, pricePerHour: 13 }]);
    expect(told).toEqual(['80 processors in place of 100']);
    expect(() => changesOf(log, { swf: 'log', removeNodes: ['cpu=100'] }, [])).toThrow('has only 100');
    expect(() => changesOf(log, { swf: 'log', addNodes: ['gpu=1'] }, [])).toThrow('only whole processors');
  });
});

it('prices nodes by GPU model or name, and the rest that have no price', () => {
  const nodes = [...history.nodes, poolOf(1000)];
  const pricesOf = (...typed: string[]) => withPrices(nodes, typed).map(({ pricePerHour }) => pricePerHour);
  expect(pricesOf('0.5', 'a100=12', 'a-[02]=9')).toEqual([30, 12, 9, 0.5]);
  expect(() => pricesOf('A10=1')).toThrow('did you mean "A100"?');
  expect(() => pricesOf('=1')).toThrow('neither a node nor a GPU model');
  expect(() => pricesOf('H100=$3')).toThrow('what a node costs an hour');
});

describe('changes to projects', () => {
  it('takes weights, and a file with parents and idle projects', async () => {
    const file =
      '[{kind: Project, name: lab}, {kind: Project, name: vision, parent: lab}, {kind: Project, name: robots}]';
    const { scenario, notes } = await changes({ weight: ['lab=0.5', 'speech=0'] }, file);
    expect([...scenario.weights!]).toEqual([
      ['lab', 0.5],
      ['speech', 0],
    ]);
    expect(scenario.objects).toHaveLength(3);
    expect(notes).toEqual(['The history has no work of robots.']);
  });

  it.each([
    [
      '[{kind: Project, name: speech}, {kind: Project, name: vison}]',
      'named "vison"; did you mean "vision"?',
    ],
    ['{kind: Project, name: robots}', 'it has vision and speech'],
    ['{kind: Project, name: vision, limit: {gpuModels: {V10: 1}}}', 'limit.gpuModels: no node has a GPU'],
    ['{kind: Job, command: [a]}', 'a Job cannot be added'],
  ])('refuses the file %s', async (file, cause) => {
    await expect(changes({}, file)).rejects.toThrow(cause);
  });
});

it.each<[WhatifFlags, string]>([
  [{ addGpus: ['H10=16'] }, '--add-gpus: no node has a GPU of the model "H10"; did you mean "H100"?'],
  [{ addGpus: ['H100=many'] }, 'as in H100=16'],
  [{ addGpus: ['H100=9999999'] }, 'at most 100000 nodes'],
  [{ addNodes: ['gpu-model=B200'] }, 'For a new model, give cpu and gpu too'],
  [{ addNodes: ['cpu=8'] }, 'needs memory, since jobs ask for it'],
  [{ addNodes: ['cpu=8,memory=512'] }, '--add-nodes memory: is under a megabyte'],
  [{ addNodes: ['count=0'] }, '--add-nodes count: must be at least 1'],
  [{ addNodes: ['cont=2'] }, 'did you mean "count"?'],
  [{ addNodes: ['like=h_1'] }, 'did you mean "h-1"?'],
  [{ removeNodes: ['a-03'] }, 'no node named "a-03"'],
  [{ removeNodes: ['gpu-model=A100,count=3'] }, 'the fleet has 2 such nodes'],
  [{ removeNodes: ['count=3'] }, 'leaves no node'],
  [{ weight: ['Vision=2'] }, 'did you mean "vision"?'],
  [{ weight: ['vision='] }, 'expected a number from 0'],
  [{ weight: ['vision=1', 'vision=2'] }, 'given twice'],
  [{ preemptible: ['speach'] }, 'did you mean "speech"?'],
])('refuses %j', async (flags, cause) => {
  await expect(changes(flags)).rejects.toThrow(cause);
});
