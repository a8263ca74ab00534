import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, describe, expect, it } from 'vitest';
import { BERTH, RunningCommand, until } from '#testing';
import { sharedCluster } from './use-cluster.js';

const MIB = 2 ** 20;

// Tasks write their process ids into `apps`, as the driver would list them.
const gpuDir = mkdtempSync(join(tmpdir(), 'berth-usage-'));
afterAll(() => rmSync(gpuDir, { recursive: true }));
const NVIDIA_SMI = `#!/bin/sh
case $1 in
  -L) ;;
  *pstate*) printf '0, P0, 31, Disabled\\n1, P0, 31, Disabled\\n';;
  *utilization*) printf '0, GPU-a, 75, 3000\\n1, GPU-b, 75, 3000\\n';;
  *compute-apps*) cat ${gpuDir}/apps;;
  *) printf '0, GPU-a, 16384, Tesla T4\\n1, GPU-b, 16384, Tesla T4\\n';;
esac`;
writeFileSync(join(gpuDir, 'nvidia-smi'), NVIDIA_SMI, { mode: 0o755 });

const cluster = await sharedCluster({
  replicas: { autoscaler: 0, 'worker-gateway': 2 },
  workers: {
    cards: { env: { PATH: `${gpuDir}:${process.env.PATH}` } },
    restarted: { env: { PATH: `${gpuDir}:${process.env.PATH}` } },
    plain: { standInGpus: 1 },
  },
});
const { client } = cluster;
const tokenFor = async (name, role, project) =>
  (await client.createToken({ name, role, projects: [project] })).secret;
const tokens = {
  ann: await tokenFor('ann', 'submitter', 'vision'),
  bob: await tokenFor('bob', 'submitter', 'vision'),
  eve: await tokenFor('eve', 'submitter', 'speech'),
  reader: await tokenFor('reader', 'reader', 'vision'),
  kim: await tokenFor('kim', 'submitter', 'robots'),
};
const as = (who, ...args) => cluster.spawn(args, { env: { BERTH_TOKEN: tokens[who] } });
const jsonAs = async (who, ...args) => JSON.parse(await as(who, ...args, '--json').output());

/** Returns once its task has said that it is ready. */
async function start(who, node, line, job = {}) {
  const id = await cluster
    .clientOf(tokens[who])
    .submit({ command: ['sh', '-c', line], selector: [`berth.dev/node=${node}`], cpu: 0.5, ...job });
  await Promise.all([
    client.logs(id, { follow: true }).next(),
    cluster.event('attempt.started', { job: id }),
  ]);
  return id;
}

const IDLE = 'echo ready; exec sleep 600';
const [busy, whole, shared, standIn] = await Promise.all([
  // The work is done by a grandchild, and the memory held by another process.
  start('ann', 'plain', `(perl -e '1 while 1' &); perl -e '$x = "x" x 5e7; $| = 1; print 1; sleep 600'`, {
    name: 'busy',
    memory: '256Mi',
  }),
  start('bob', 'cards', IDLE, { gpu: 1 }),
  start('bob', 'cards', `echo "$$, GPU-b, 500" > ${gpuDir}/apps; ${IDLE}`, { gpu: 0.5 }),
  start('eve', 'plain', IDLE, { gpu: 1 }),
]);

describe('berth top', () => {
  it('measures whole process trees and GPUs on its first call, and writes nothing to the ledger', async () => {
    const before = await cluster.events();
    const tasks = Object.fromEntries((await cluster.json('top')).map((task) => [task.job, task]));
    expect(tasks[busy]).toMatchObject({
      ...{ jobName: 'busy', task: 0, node: 'plain', owner: 'ann', project: 'vision' },
      reserved: { cpuMillis: 500, memoryBytes: 256 * MIB },
      used: {
        cpuMillis: expect.toSatisfy((millis) => millis > 0 && millis < 1200),
        memoryBytes: expect.toSatisfy((bytes) => bytes > 5e7 && bytes < 2e8),
      },
    });
    expect(tasks[whole].used).toMatchObject({
      cpuMillis: expect.toSatisfy((millis) => millis < 100),
      gpu: { utilizationPercent: 75, memoryBytes: 3000 * MIB },
    });
    expect(tasks[whole].used.gpu.wholeCard).toBeUndefined();
    expect(tasks[shared]).toMatchObject({
      reserved: { gpuMillis: 500, gpuMemoryBytes: 8192 * MIB },
      used: { gpu: { utilizationPercent: 75, memoryBytes: 500 * MIB, wholeCard: ['utilization'] } },
    });
    expect(tasks[standIn].used.gpu).toBeUndefined();
    expect(await cluster.events()).toEqual(before);
  });

  it("filters, pages, and shows nothing of another project's jobs", async () => {
    const jobsOf = async (who, filter) => {
      const jobs = [];
      for await (const { job } of cluster.clientOf(tokens[who]).top(filter)) jobs.push(job);
      return jobs.sort();
    };
    const [all, onNode, mine, named] = await Promise.all([
      jobsOf('reader', { limit: 2 }),
      jobsOf('reader', { node: 'plain' }),
      jsonAs('bob', 'top', '--mine'),
      as('reader', 'top', 'busy').output(),
    ]);
    expect([all, onNode]).toEqual([[busy, whole, shared].sort(), [busy]]);
    expect(mine.map(({ job }) => job).sort()).toEqual([whole, shared].sort());
    expect(named).toMatch(/^JOB +TASK +CPU +MEMORY .*\n\S+ +0 +\d\.\d\d\/0\.5 +[\d.]+Mi\/256Mi .* busy\n$/);
    await expect(jobsOf('reader', { jobs: [standIn] })).rejects.toMatchObject({ code: 'unknown-job' });
    await expect(jobsOf('reader', { project: 'speech' })).rejects.toMatchObject({ code: 'forbidden' });
  });

  it('can keep to the tasks that hold GPUs', async () => {
    const { tasks } = await client.query('top', { withGpus: true });
    expect(tasks.map(({ job }) => job).sort()).toEqual([whole, shared, standIn].sort());
  });

  it('refreshes on a terminal until Ctrl-C', async () => {
    const line = `stty cols 120 rows 24; echo $$ > pid; exec ${BERTH} top busy`;
    const env = { BERTH_DIR: cluster.folder.path, TERM: 'xterm' };
    const terminal = new RunningCommand(['script', '-qec', line, '/dev/null'], { cwd: cluster.dir, env });
    await until(() => terminal.stdout.split(busy).length > 2, 'a second frame');
    process.kill(Number(readFileSync(cluster.at('pid'), 'utf8')), 'SIGINT');
    expect(await terminal.done).toMatchObject({ code: 0, stdout: expect.stringContaining('\x1b[J') });
  });

  it('shows a node that does not answer as unknown, beside those that do', async () => {
    await cluster.freeze('plain');
    const { stdout, stderr } = await cluster.berth('top', busy, whole).finally(() => cluster.resume('plain'));
    expect(stdout).toMatch(new RegExp(`${busy} +0 +\\?/0.5 +\\?/256Mi`));
    expect(stdout).toMatch(new RegExp(`${whole} +0 +0.0\\d/0.5 .* 75%/1 +2.93Gi/16Gi`));
    expect(stderr).toBe('berth: ? no answer came from plain\n');
  });
});

it("tells what a job used, with the GPU samples from before its worker's restart", async () => {
  const line = `until [ -e ${gpuDir}/done ]; do echo ready; sleep 0.1; done`;
  const job = await start('kim', 'restarted', line, { gpu: 1, memory: '256Mi' });
  // Each takes half a second, so the job has also run long enough for `wait` to tell.
  for (let looks = 0; looks < 2; looks++) await client.query('top', { jobs: [job] });
  await cluster.kill('restarted', { restart: false });
  writeFileSync(join(gpuDir, 'done'), '');
  await cluster.restart('restarted');
  expect((await client.wait(job)).usage).toMatchObject({
    ...{ attempts: 1, reservedCpuMillis: 500, reservedMemoryBytes: 256 * MIB },
    ...{ meanGpuPercent: 75, peakGpuMemoryBytes: 3000 * MIB },
  });

  const [why, wait] = await Promise.all([cluster.output('why', job), cluster.berth('wait', job)]);
  const sentence = /used \d\.\d\d of 0\.5 cores on average .* of 256Mi of memory at most .* 75% of GPU time/;
  expect([why, wait.stderr]).toEqual([expect.stringMatching(sentence), expect.stringMatching(sentence)]);
  expect(wait.stdout).toBe(`${job} succeeded\n`);
});

it("gives readers and submitters the administrator's totals for their projects, and no others", async () => {
  await client.command('group.create', { name: 'g', project: 'vision', bundles: [{ cpu: 1 }] });
  await client.waitForGroup('g');
  const command = ['perl', '-e', '1 until (times)[0] > 0.05'];
  await client.wait(await cluster.clientOf(tokens.ann).submit({ command }));
  const period = ['--by', 'project,owner', '--to', new Date().toISOString()];
  const [all, own, mine, csv, refused] = await Promise.all([
    cluster.json('audit', 'usage', ...period),
    jsonAs('reader', 'usage', ...period),
    jsonAs('bob', 'usage', '--mine', '--by', 'gpu'),
    as('eve', 'usage', '--csv').output(),
    as('reader', 'audit', 'usage').done,
  ]);
  expect(own).toEqual(all.filter(({ project }) => project === 'vision'));
  expect(own).toMatchObject([
    { owner: 'admin', attempts: 0, reservedCpuHours: expect.toSatisfy((hours) => hours > 0) },
    { owner: 'ann', attempts: 2, usedCpuHours: expect.toSatisfy((hours) => hours > 0) },
    { owner: 'bob', attempts: 2, usedCpuHours: null },
  ]);
  expect(mine).toMatchObject([{ gpu: 'Tesla T4', attempts: 2 }]);
  expect(csv).toMatch(/^project,attempts,cpuHours,usedCpuHours,.*\nspeech,1,[\d.]+,,.*\n$/);
  expect(refused).toMatchObject({ code: 1, stderr: expect.stringContaining('"berth usage"') });
});
