import { expect, it } from 'vitest';
import type { ShareRow } from '#contracts';
import { formatShares, type Layout } from './table.js';

const GIB = 2 ** 30;
const capacity = {
  cpuMillis: 512_000,
  memoryBytes: 4096 * GIB,
  gpuMillis: 32_000,
  gpuModels: { 'NVIDIA H100': 32_000 },
};
const gpus = (count: number) => ({
  gpuMillis: count * 1000,
  cpuMillis: count * 4000,
  gpuModels: { 'NVIDIA H100': count * 1000 },
});
const row = (fields: Partial<ShareRow>): ShareRow => ({
  ...{
    kind: 'project',
    depth: 0,
    weight: 1,
    entitled: {},
    held: {},
    recent: {},
    waiting: {},
    waitingTasks: 0,
  },
  ...fields,
});
const format = (rows: ShareRow[], layout?: Layout) =>
  formatShares({ capacity, halfLifeMs: 86_400_000, rows }, layout);

it('tells each row in its dominant resource, and in those that it has terms for', async () => {
  const busy = { entitled: gpus(21.333), held: gpus(24), recent: gpus(0.002), waiting: gpus(200) };
  const terms = { maxPriority: 0, ownerLimit: { cpuMillis: 64_000 } };
  const rows = [
    row({
      project: 'lab',
      weight: 2,
      guarantee: { gpuModels: { H100: 8000 } },
      limit: { gpuMillis: 0 },
      terms,
      ...busy,
    }),
    row({ kind: 'owner', project: 'lab', owner: 'ann', depth: 1, ...busy }),
    row({ project: 'idle', weight: 1e12 }),
    row({ kind: 'others', weight: 0.1 + 0.2, held: { cpuMillis: 1000, memoryBytes: 100.25 * GIB } }),
  ];
  expect(await format(rows, { project: 'lab' })).toMatchInlineSnapshot(`
    "The nodes have 512 cores, 4Ti of memory and 32 GPUs.

    PROJECT           WEIGHT  RESOURCE   GUARANTEE  LIMIT  ENTITLED  HOLDS  RECENT  WAITING
    lab               2       GPUs                  0      21.3      24     <0.01   200
                              H100 GPUs  8                 21.3      24     <0.01   200
      @ann            1       GPUs                         21.3      24     <0.01   200
    idle              1e12                                 0         0      0       0
    (other projects)  0.3     memory                       0         100Gi  0       0

    In lab:
      each owner may hold 64 cores
      the highest priority is 0

    ENTITLED is its part, were the nodes divided anew among all that runs and waits.
    RECENT is what it has held on average, where use of 1d ago counts half."
  `);
});

it('fits 100 columns, unless it is asked to be wide', async () => {
  const huge = { memoryBytes: 1000 * GIB, custom: { 'example.com/a-licence-with-a-long-name': 999_999_000 } };
  const figures = { guarantee: huge, limit: huge, entitled: huge, held: huge, recent: huge, waiting: huge };
  const rows = [row({ project: 'p'.repeat(63), depth: 15, weight: 999_999, ...figures })];
  for (const line of (await format(rows)).split('\n')) expect(line.length).toBeLessThanOrEqual(100);
  expect(await format(rows, { wide: true })).toMatch(/p{63} .*a-long-name/s);
});

it('says what holds on a cluster without projects', async () => {
  expect(await formatShares({ capacity: {}, halfLifeMs: 1, rows: [] })).toMatch(
    /no nodes\.\n.*share equally/,
  );
});
