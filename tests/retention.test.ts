import { randomBytes } from 'node:crypto';
import { connect } from 'nats';
import pg from 'pg';
import { afterAll, expect, it } from 'vitest';
import { until } from '#testing';
import { asWorker } from './as-worker.js';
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

const UNNAMED_BLOBS = 'SELECT count(*) FROM blobs WHERE id NOT IN (SELECT blob FROM files)';
const column = async (text: string) => (await database.query({ text, rowMode: 'array' })).rows.flat();

async function jobWithOutput(length: number, workdir?: string) {
  const job = await client.submit({ command: ['true'], workdir });
  const worker = asWorker(cluster, nats, { job });
  for (let left = length; left > 0; left -= 1000)
    await worker.write(Array(Math.min(left, 1000)).fill(Buffer.from('x')));
  return job;
}

it("prunes an ended job's output and results, over several batches, says so, and leaves a live job's", async () => {
  const [live, ended, silent] = [await jobWithOutput(3), await jobWithOutput(2500), await jobWithOutput(0)];
  const worker = asWorker(cluster, nats, { job: ended, task: 1 });
  const results = { job: ended, task: 1, digest: '0'.repeat(64), part: 0 };
  await worker.write([randomBytes(100_000)]);
  await worker.call('results.put', results, randomBytes(1));
  await worker.call('results.commit', { ...results, totalBytes: 1 });
  await client.bytes('results.read', results);
  for (const job of [silent, ended]) await client.command('job.cancel', { job });
  await until(async () => (await column('SELECT count(*) FROM output_chunks'))[0] === '3');
  await until(async () => (await column('SELECT key FROM files WHERE job IS NOT NULL')).length === 0);

  await until(async () => (await column(UNNAMED_BLOBS))[0] === '0');
  await expect(client.bytes('results.read', results)).rejects.toMatchObject({ code: 'results-pruned' });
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
  const age = `UPDATE files SET used_at = now() - interval '2 hours' WHERE key = $1`;
  await until(async () => (await database.query(age, [spent])).rowCount === 0);

  expect(await column('SELECT key FROM files WHERE job IS NULL ORDER BY used_at')).toEqual([fresh, held]);
  await until(async () => (await column(UNNAMED_BLOBS))[0] === '0');
  await expect(jobWithOutput(0, spent)).rejects.toMatchObject({ code: 'unknown-workdir' });
  await jobWithOutput(0, await client.uploadWorkdir(archives[1]));
});

it("keeps a sweep's parameters while it is live, and lists its tasks without them after that", async () => {
  const [live, ended] = await Promise.all(
    ['a', 'b'].map((value) => client.submit({ command: ['true'], each: [value] })),
  );
  const keyOf = async (job) =>
    `parameters/${(await client.query('job.get', { job })).spec.parameters.digest}`;
  const [kept, spent] = [await keyOf(live), await keyOf(ended)];
  await client.command('job.cancel', { job: ended });

  const age = `UPDATE files SET used_at = now() - interval '2 hours' WHERE key = $1`;
  const usedAt = async () => (await column(`SELECT used_at::text FROM files WHERE key = '${kept}'`))[0];
  const uploadedAt = await usedAt();
  await until(async () => (await database.query(age, [spent])).rowCount === 0);
  await until(async () => (await usedAt()) > uploadedAt);

  await expect(client.parameters(ended, [0])).rejects.toMatchObject({ code: 'parameters-pruned' });
  expect(await cluster.json('tasks', ended, '--json')).toMatchObject([{ index: 0, state: 'CANCELLED' }]);
  await client.command('job.cancel', { job: live });
  await until(async () => (await database.query(age, [kept])).rowCount === 0);
  await until(async () => (await column(UNNAMED_BLOBS))[0] === '0');
});

it('deletes, as soon as it leads, the input of a job whose end the last leader did not outlive', async () => {
  const [live, ended] = [
    await client.submit({ command: ['cat'], stdin: true }),
    await client.submit({ command: ['cat'], stdin: true }),
  ];
  const jobsWithInput = () => column('SELECT DISTINCT job FROM input_chunks');
  await client.writeInput(live, [Buffer.from('x')]);
  await client.command('job.cancel', { job: ended });
  await database.query('INSERT INTO input_chunks VALUES ($1, 1, 0, 1)', [ended]);

  await cluster.restart('gcs');

  await until(async () => !(await jobsWithInput()).includes(ended));
  expect(await jobsWithInput()).toEqual([live]);
  await client.command('job.cancel', { job: live });
  await until(async () => (await column(UNNAMED_BLOBS))[0] === '0');
});

it("deletes what an ended job had staged and never appended, and leaves a live job's", async () => {
  const [live, ended] = [await jobWithOutput(0), await jobWithOutput(0)];
  const [ofLive, ofEnded] = [live, ended].map((job) => asWorker(cluster, nats, { job }));
  const data = randomBytes(5000);
  for (const worker of [ofLive, ofEnded]) await worker.call('output.stage', { index: 0 }, data);
  await client.command('job.cancel', { job: ended });

  await cluster.restart('gcs');

  await until(async () => (await column(UNNAMED_BLOBS))[0] === '1');
  const chunk = { attempt: ofLive.attempt, index: 0, stream: 'stdout', bytes: data.length, staged: true };
  await ofLive.call('output.append', { chunks: [chunk] });
  expect(data.equals((await client.bytes('output.read', { job: live })).body)).toBe(true);
  await client.command('job.cancel', { job: live });
  await until(async () => (await column(UNNAMED_BLOBS))[0] === '0');
});
