import { expect, it } from 'vitest';
import { GPU_DRIVER } from '#contracts';
import { Stage } from './stage.js';

const MIB = 2 ** 20;
const gpuWorker = (model: string, memory: string) => ({
  memory,
  args: ['--gpus', '1', '--gpu-model', model],
});
const stage = await Stage.shared({
  workers: { a100: gpuWorker('A100', '64Mi'), t4: gpuWorker('T4', '1Gi') },
});
const { cluster, client } = stage;

const selectors = [{ cel: { expression: `device.attributes["${GPU_DRIVER}"].model == "A100"` } }];
const claims = [
  { name: 'c', devices: { requests: [{ name: 'r', exactly: { deviceClassName: GPU_DRIVER, selectors } }] } },
];

/** It holds the memory until it is killed, so that a slow machine's samples cannot miss it. */
const needing = (mib: number) => [
  'perl',
  '-e',
  `vec($x, ${mib * MIB}, 8) = 1; sleep 600 if $ENV{BERTH_MEMORY_BYTES} < ${(mib + 8) * MIB}`,
];
const reservationsOf = async (job: string) =>
  (await cluster.events('attempt.placed', { job, task: 0 })).map(
    ({ data }) => data.resources.memoryBytes / MIB,
  );

it.each([
  ['a job that asks for its model', { gpuModel: 'A100' }],
  ['a job that claims it', { claims }],
  ['a gang that needs both GPUs', { gang: 2, gpu: 1, grace: 0 }],
])('fails %s with its peak, where the A100 node has no more memory', async (_, terms) => {
  const job = await client.submit({ command: needing(90), memory: '64Mi', ...terms });
  const { state, failure } = await client.wait(job);
  expect([state, failure?.reason, await reservationsOf(job)]).toEqual(['FAILED', 'OOM', [64]]);
  expect(await stage.why(job)).toMatch(
    /it reached a peak of [\d.]+Mi, and its reservation of 64Mi is the most that fits/,
  );
});

it("escalates a GPU task in a claim's bundle", async () => {
  await client.command('group.create', { name: 'claimed', bundles: [{ cpu: 1, memory: '64Mi', claims }] });
  const job = await client.submit({ command: needing(40), memory: '32Mi', gpu: 1, group: 'claimed' });
  expect([(await client.wait(job)).state, await reservationsOf(job)]).toEqual(['SUCCEEDED', [32, 64]]);
});
