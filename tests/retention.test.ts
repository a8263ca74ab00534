import { randomBytes } from 'node:crypto';
import { connect } from 'nats';
import pg from 'pg';
import { afterAll, expect, it } from 'vitest';
import { until } from '#testing';
import { sharedCluster } from './use-cluster.js';

const cluster = await sharedCluster({
  workers: 0,
  replicas: { scheduler: 0, autoscaler: 0, 'worker-gateway': 0 },
  env: { BERTH_RETENTION: '1s' },
});
const { client } = cluster;
const nats = await connect(cluster.natsOptions);
const database = new pg.Client(cluster.databaseUrl());
await database.connect();
afterAll(() => Promise.all([nats.close(), database.end()]));

const column = async (text: string) => (await database.query({ text, rowMode: 'array' })).rows.flat();

async function jobWithOutput(length: number, workdir?: string) {
  const job = await client.submit({ command: ['true'], workdir });
  const chunk = { job, attempt: job, task: 0, number: 1, stream: 'stdout', data: btoa('x') };
  const input = { chunks: Array.from({ length }, (_, index) => ({ ...chunk, index })) };
  const request = JSON.stringify({ token: cluster.record.serviceToken, input });
  const answer = await nats.request('berth.internal.logs.append', request, { timeout: 30_000 });
  expect(answer.json()).toMatchObject({ ok: true });
  return job;
}

it("prunes an ended job's output, over several batches, says so, and leaves a live job's", async () => {
  const [live, ended, silent] = [await jobWithOutput(3), await jobWithOutput(2500), await jobWithOutput(0)];
  for (const job of [silent, ended]) await client.command('job.cancel', { job });
  await until(async () => (await column('SELECT count(*) FROM log_chunks'))[0] === '3');

  expect(await cluster.berth('logs', ended)).toMatchObject({
    code: 1,
    stdout: '',
    stderr: expect.stringContaining(`the output of ${ended} was pruned`),
  });
  expect((await client.query('job.logs', { job: live })).chunks).toHaveLength(3);
  expect(await client.query('job.logs', { job: silent })).toMatchObject({ chunks: [], done: true });
  expect(await client.query('job.get', { job: ended })).toMatchObject({ state: 'CANCELLED' });
});

it('prunes a folder that no live job names and nobody has just uploaded', async () => {
  const archives = [1, 2, 3].map(() => randomBytes(300_000));
  const [held, spent, fresh] = await Promise.all(archives.map((archive) => client.uploadWorkdir(archive)));
  await jobWithOutput(0, held);
  await client.command('job.cancel', { job: await jobWithOutput(0, spent) });

  // Aged until it goes, since a sweep that still saw its job may mark it as used once more.
  const age = `UPDATE workdirs SET used_at = now() - interval '2 hours' WHERE digest = $1`;
  await until(async () => (await database.query(age, [spent])).rowCount === 0);

  expect(await column('SELECT digest FROM workdirs ORDER BY used_at')).toEqual([fresh, held]);
  expect(await column('SELECT count(DISTINCT upload) FROM workdir_parts')).toEqual(['2']);
  await expect(jobWithOutput(0, spent)).rejects.toMatchObject({ code: 'unknown-workdir' });
  await jobWithOutput(0, await client.uploadWorkdir(archives[1]));
});
