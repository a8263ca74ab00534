import { createHash, randomBytes } from 'node:crypto';
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, expect, it } from 'vitest';
import { until } from '#testing';
import { sharedCluster } from '../use-cluster.js';
import { visitorOf } from './visitor.js';

const gpuDir = mkdtempSync(join(tmpdir(), 'berth-dashboard-'));
afterAll(() => rmSync(gpuDir, { recursive: true }));
const NVIDIA_SMI = `#!/bin/sh
case $1 in
  -L | *compute-apps*) ;;
  *pstate*) printf '0, P0, 31, Disabled\\n1, P0, 31, Disabled\\n';;
  *utilization*) printf '0, GPU-a, 90, 3000\\n1, GPU-b, 0, 3000\\n';;
  *) printf '0, GPU-a, 16384, Tesla T4\\n1, GPU-b, 16384, Tesla T4\\n';;
esac`;
writeFileSync(join(gpuDir, 'nvidia-smi'), NVIDIA_SMI, { mode: 0o755 });

const cluster = await sharedCluster({
  workers: { 'gpu-1': { env: { PATH: `${gpuDir}:${process.env.PATH}` } } },
  env: { BERTH_RESULTS_LIMIT: '1Mi' },
});
const { client } = cluster;
const { page, go, region, button, see, signIn } = await visitorOf(cluster, {
  viewport: { width: 1280, height: 600 },
});

const log = () => page().getByRole('log');
const lines = () => log().locator('div').allTextContents();
const badge = () => page().locator('.heading .badge');
const listed = () =>
  region('Tasks')
    .getByRole('link', { name: /^Output of task/ })
    .allTextContents();
const lists = (...tasks: number[]) => until(async () => (await listed()).join() === tasks.join());

async function confirm(label: string, fields: Record<string, string> = {}) {
  await button(label).click();
  const dialog = page().getByRole('dialog');
  for (const [name, value] of Object.entries(fields)) await dialog.getByLabel(name).fill(value);
  await dialog.getByRole('button', { name: label }).click();
}

it("lists a sweep's failures with their causes, keeps the place of a task's log, and downloads its results", async () => {
  const cwd = cluster.at('sweep');
  mkdirSync(cwd);
  writeFileSync(join(cwd, 'data'), randomBytes(600_000));
  const shell = `echo lr {lr} seed {seed}; case $BERTH_TASK_INDEX in
    1) cat data data > out; head -c 2000000 /dev/urandom > more; exit 3;; 6) cp data out; exit 3;; 11) kill -SEGV $$;; esac`;
  const grid = ['--grid', 'lr=0.1,0.01', '--grid', 'seed=1..6', '--cpu', '0.5'];
  const run = await cluster.spawn(['run', '-d', '--workdir', '.', ...grid, '--shell', shell], { cwd }).done;
  const job = (await client.wait(run.stdout.trim())).id;
  await signIn();
  await go(`jobs/${job}`);
  await lists(1, 6, 11);
  await see('was killed by SIGSEGV', region('Tasks').getByRole('row').last());
  await region('Tasks').getByRole('link', { name: 'Output of task 6' }).click();

  await page().reload();
  await see('lr 0.01 seed 1', log());
  expect(await lines()).toHaveLength(1);
  await until(() => log().evaluate((box) => box.getBoundingClientRect().bottom <= innerHeight));
  await see(/lr=0.01\s+seed=1/, region('Task 6'));

  const download = () => region('Results').getByRole('button').click();
  const [saved] = await Promise.all([page().waitForEvent('download'), download()]);
  const [{ results }] = (await client.query('task.list', { job, tasks: 6 })).tasks;
  const digest = createHash('sha256')
    .update(readFileSync(await saved.path()))
    .digest('hex');
  expect([saved.suggestedFilename(), digest]).toEqual([`${job}-6.tar.gz`, results.stored.digest]);
  await page().route('**/results.read', async (route) => {
    const body = await (await route.fetch()).body();
    body[body.length - 1] ^= 1;
    await route.fulfill({ body });
  });
  await download();
  await see('does not match its digest', region('Results'));

  const cells = page().getByRole('listbox');
  for (const key of ['Home', 'ArrowRight', 'Enter']) await cells.press(key);
  await see(/could not be stored.* stay in .* on gpu-1/, region('Results'));
  await page().getByLabel('Parameters').fill('seed=1');
  await lists(0, 6);
  await page()
    .getByRole('button', { name: /^Succeeded/ })
    .click();
  await page().reload();
  await lists(0);
});

it('opens a million tasks cell by cell, and holds, releases and reprioritizes them', async () => {
  const job = await client.submit({ command: ['true'], array: 1_000_000, cpu: 64 });
  await client.command('job.cancel', { job, tasks: 654_321 });
  await signIn();
  await go(`jobs/${job}`);
  await page().getByLabel('Tasks 654000–654999: 1 cancelled, 999 pending').click();
  await page().getByLabel('Task 654321: cancelled').click();
  await see('was cancelled by admin', region('Task 654321'));

  await go(`jobs/${job}?tasks=0-9`);
  await confirm('Hold');
  await see('Held', badge());
  await confirm('Change priority', { Priority: '7' });
  await confirm('Release');
  await see('Pending', badge());
  expect((await client.query('job.get', { job })).spec.priority).toBe(7);
  await client.command('job.cancel', { job });
});

it("draws a pipeline, divides a log's attempts, and leads a retry to its new job", async () => {
  const shell = String.raw`printf '\033[32m9%%\r100%%\r\033[0m\n'; [ -e mended ]`;
  const build = await client.submit({ name: 'build', shell, cwd: cluster.dir, retries: 1 });
  const report = await client.submit({ name: 'report', command: ['true'], after: build });
  await client.wait(report);
  await signIn();
  await go(`jobs/${report}`);
  await region('Pipeline')
    .getByRole('link', { name: /^build .*1 failed/ })
    .press('Enter');
  await see('Attempt 2', log());
  expect(await lines()).toEqual(['100%', 'Attempt 2', '100%']);

  writeFileSync(cluster.at('mended'), '');
  await confirm('Retry');
  await see(build, region('Details'));
  await see('2 succeeded', region('Pipeline'));

  const { secret } = await client.createToken({ name: 'ann', role: 'submitter', projects: ['default'] });
  const anns = await cluster.clientOf(secret).submit({ command: ['false'] });
  await go(`jobs/${anns}`);
  await see(`berth retry ${anns}`, page().locator('.heading'));
  expect(await button('Retry').count()).toBe(0);
});

it('shows which GPUs are idle, and a cancelled job as stopping until it has ended', async () => {
  const start = async (name: string) => {
    const job = await client.submit({
      name,
      gpu: 1,
      grace: '1h',
      shell: 'trap "" TERM; echo ready; sleep 600',
    });
    await client.logs(job, { follow: true }).next();
    return job;
  };
  const [busy, idle] = [await start('trains'), await start('idles')];
  await signIn();
  await see('1 of 2 reserved GPUs idle', region('Use of reserved GPUs'));
  expect(await region('Use of reserved GPUs').locator('tbody tr').allTextContents()).toEqual([
    expect.stringMatching(/^idles.*0% of 1 Idle/),
  ]);
  await go('cluster/gpu-1');
  await see('45% of 2', region('Measured use'));

  await client.command('job.cancel', { job: idle });
  await go('jobs');
  await see('Stopping', page().getByRole('row', { name: idle }));
  await go(`jobs/${idle}`);
  await see('Stopping', badge());
  await see('0% of 1', region('Measured use'));
  await confirm('Kill now');
  await see('Cancelled', badge());
  await client.command('job.cancel', { job: busy, force: true });
});

it('shows the grid, the graph, the attempts and the output as they were', async () => {
  const job = await client.submit({
    name: 'steps',
    array: 2,
    maxRunning: 1,
    cwd: cluster.dir,
    shell: 'echo early $BERTH_TASK_INDEX; until [ -e go ]; do sleep 0.05; done; echo late',
  });
  await client.logs(job, { follow: true }).next();
  await cluster.event('attempt.started', { job });
  const next = await client.submit({ name: 'next', command: ['true'], after: job });
  const { position } = await client.query('job.get', { job: next });
  const later = await client.submit({ name: 'later', command: ['true'], after: next });
  writeFileSync(cluster.at('go'), '');
  await client.wait(later);

  await signIn();
  await go(`jobs/${job}?at=${position}`);
  await page().getByLabel('Task 1: pending').waitFor();
  await see('1 running, 1 blocked', region('Pipeline'));
  await see('Running', region('Attempts'));
  await see('early 0', log());
  expect([await lines(), await region('Measured use').count()]).toEqual([['early 0'], 0]);
});
