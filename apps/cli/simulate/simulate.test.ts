import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, describe, expect, it } from 'vitest';
import { readNodes, readTasks } from './inputs.js';
import { reportOf } from './report.js';
import { formatReport } from './summary.js';

const NODES = 'sn,cpu_milli,memory_mib,gpu,model\n';
const TASKS = 'name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec\n';
const folder = mkdtempSync(join(tmpdir(), 'berth-simulate-'));
afterAll(() => rmSync(folder, { recursive: true }));

function saved(text: string) {
  const file = join(folder, 'list.csv');
  writeFileSync(file, text);
  return file;
}

async function plan(nodes: string, tasks: string) {
  return reportOf(await readNodes(saved(NODES + nodes)), await readTasks(saved(TASKS + tasks)));
}

describe('a plan', () => {
  it('places in file order and says why the rest did not fit', async () => {
    const result = await plan(
      'a,8000,8192,1,T4',
      'x,1000,1024,1,600,\nx,1000,1024,1,600,\nbig,9000,0,0,0,\nodd,0,0,1,100,H100\ny,1000,0,1,400,t4',
    );
    expect(result.placements).toEqual([
      { task: 'x', node: 'a', gpus: [0] },
      { task: 'y', node: 'a', gpus: [0] },
    ]);
    expect(result.unplaced.map(({ row, reason }) => [row, reason])).toEqual([
      [3, 'no-room'],
      [4, 'too-large'],
      [5, 'no-such-gpu'],
    ]);
    expect(result.resources.gpuMillis).toEqual({ capacity: 1000, requested: 1700, allocated: 1000 });
    expect(await formatReport(result)).toMatch(/^Placed 2 of 5 tasks on 1 of 1 node\.[^]*T4 +1 +1 +100\.00%/);
  });

  it('tells apart models whose names begin alike', async () => {
    const models = ['A10', 'A100', 'G2', 'G3', 'P100', 'T4', 'V100', 'V100M16', 'V100M32'];
    const { placements } = await plan(
      models.map((model) => `${model},0,0,1,${model}`).join('\n'),
      [...models, ...models].map((model) => `${model},0,0,1,600,${model}`).join('\n'),
    );
    expect(placements.map(({ task, node }) => [task, node])).toEqual(models.map((model) => [model, model]));
  });
});

describe('a task file', () => {
  it.each([
    ['a mark and CRLF', `\ufeff${TASKS}t,12000,1,1,500,T4|G2\n`.replaceAll('\n', '\r\n')],
    ['a title and empty rows', `Tasks, "draft"\n\n${TASKS},,,,,\nt,12000,1,1,500,T4|G2\n\n`],
    ['semicolons', `${TASKS.replaceAll(',', ';')}t;12 000;1,0;1;500;T4|G2`],
    ['an exponent', `${TASKS}t,1.2E+04,1,1,500,T4|G2`],
    ['grouped digits', `${TASKS}t,"12,000",1.0,1,500,"T4, G2"`],
    [
      'other headings',
      'GPU Spec\tName\tqos\tCPU_milli\tmemory_mib\tnum_gpu\tgpu_milli\nT4|G2\t t \tLS\t12000\t1\t1\t500',
    ],
  ])('reads the same with %s', async (_, text) => {
    const gpu = { count: 1, shareMillis: 500, models: ['T4', 'G2'] };
    expect(await readTasks(saved(text))).toMatchObject([
      { name: 't', demand: { cpuMillis: 12_000, memoryBytes: 2 ** 20, gpu } },
    ]);
  });

  it.each([
    [`${TASKS}\nt,-1,1,0,0,`, 'list.csv, row 3, column cpu_milli: expected a whole number'],
    [`${TASKS}t,12.000,1,0,0,`, 'row 2, column cpu_milli: "." could mark thousands or decimals'],
    [`${TASKS}t,1,,0,0,`, 'row 2, column memory_mib: is empty'],
    [`${TASKS}t,1,1`, 'row 2: has 3 cells under a header of 6'],
    [`${TASKS}t,1,1,2,500,`, 'row 2, column gpu_milli: a fraction must fit within one GPU'],
    [`${TASKS}t,1,1,0,500,`, 'row 2, column num_gpu: must be 1'],
    [`${TASKS}t,1,1,1,500,?`, 'row 2, column gpu_spec: expected a model'],
    [`${TASKS}t,1,1,1,500,T4,G2`, 'row 2: has 7 cells'],
    [`${TASKS}"t,1,1,1,500,`, 'row 2: Quote Not Closed'],
    [TASKS.replace('gpu_spec', 'gpu_specs'), 'row 1, column gpu_spec: is missing; is "gpu_specs"'],
    [`${TASKS}a,1,1,0,0,\nb,2,1,0,0,\nTotal,3,2,0,0,`, 'row 4, column name: this row adds up'],
    [`"Two\nlines"\n\n${TASKS}\n,,\nt,x,1,0,0,`, 'row 6, column cpu_milli'],
    [NODES, 'row 1, column name: is missing'],
    ['', 'found no such row'],
  ])('refuses %j', async (text, message) => {
    await expect(readTasks(saved(text))).rejects.toThrow(message);
  });
});

it('refuses two nodes of one name', async () => {
  await expect(readNodes(saved(`${NODES}a,1,1,0,\na,1,1,0,`))).rejects.toThrow('row 3, column sn: row 2 has');
});

it('refuses an endless row', async () => {
  await expect(readTasks(saved(TASKS + ','.repeat(200_000)))).rejects.toThrow('a row longer than 64Ki');
});
