import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { ListObjectsV2Command, S3Client } from '@aws-sdk/client-s3';
import pg from 'pg';
import { expect, it, onTestFinished } from 'vitest';
import { hasS3Server, startS3Server } from '#testing/s3-server';
import { ownCluster } from './use-cluster.js';

const NUMBERS = Array.from({ length: 100_000 }, (_, index) => `${index + 1}\n`).join('');

it.skipIf(!(await hasS3Server()))(
  'moves to S3 for all kinds of bytes, and still reads what Postgres has',
  async () => {
    const [cluster, s3] = await Promise.all([ownCluster({ replicas: { autoscaler: 0 } }), startS3Server()]);
    const credentials = { accessKeyId: s3.accessKey, secretAccessKey: s3.secretKey };
    const bucket = new S3Client({ endpoint: s3.url, region: 'us-east-1', forcePathStyle: true, credentials });
    const database = new pg.Client(cluster.databaseUrl());
    await database.connect();
    onTestFinished(() => void Promise.all([bucket.destroy(), database.end()]));
    onTestFinished(() => s3.close());
    const inPostgres = async () => (await database.query('SELECT FROM blobs')).rowCount;
    const inS3 = async () =>
      (await bucket.send(new ListObjectsV2Command({ Bucket: s3.bucket }))).Contents ?? [];
    const restartWith = (env: object) =>
      cluster.change({
        adjust: (program) =>
          program.name === 'gcs' ? { ...program, env: { ...program.env, ...env } } : program,
      });

    const { client, record } = cluster;
    const earlier = await client.submit({ command: ['seq', '100000'] });
    await client.wait(earlier);
    const blobsBefore = await inPostgres();
    expect(blobsBefore).toBeGreaterThan(0);
    const env = {
      BERTH_S3_URL: `s3://${s3.bucket}/site/a`,
      BERTH_S3_ENDPOINT: s3.url,
      BERTH_S3_ACCESS_KEY: s3.accessKey,
      BERTH_S3_SECRET_KEY: s3.secretKey,
    };
    const misconfigured = {
      ...{ ...env, BERTH_S3_SECRET_KEY: 'wrong', BERTH_PORT: '0', BERTH_DATABASE_URL: cluster.databaseUrl() },
      ...{
        BERTH_NATS_URL: record.natsUrl,
        BERTH_SERVICE_TOKEN: record.serviceToken,
        BERTH_ADMIN_TOKEN: record.token,
      },
    };
    expect(await cluster.spawn(['service', 'gcs'], { env: misconfigured }).done).toMatchObject({
      code: 2,
      stdout: expect.stringContaining('BERTH_S3_URL: the bucket cannot be used: SignatureDoesNotMatch'),
    });
    await restartWith(env);

    mkdirSync(cluster.at('shipped'));
    writeFileSync(cluster.at('shipped/run.sh'), 'tee copy');
    const job = await cluster.output(
      'run',
      '--detach',
      '--workdir',
      'shipped',
      '--export-env',
      '--shell',
      'seq 100000 | sh run.sh',
    );
    const piped = await client.submit({ command: ['cat'], stdin: true });
    await client.writeInput(piped, [Buffer.from(NUMBERS)]);
    await Promise.all([client.wait(job), client.wait(piped)]);

    // So that nothing comes from memory.
    await cluster.restart('gcs');
    for (const each of [earlier, job, piped])
      expect((await cluster.berth('logs', each)).stdout === NUMBERS).toBe(true);
    await cluster.output('fetch', job, '--into', 'back');
    expect(readFileSync(cluster.at('back/copy'), 'utf8') === NUMBERS).toBe(true);
    expect(await inPostgres()).toBe(blobsBefore);
    expect((await inS3()).filter(({ Key }) => !Key?.startsWith('site/a/'))).toEqual([]);

    await database.query(`UPDATE files SET used_at = now() - interval '2 hours'`);
    await restartWith({ ...env, BERTH_RETENTION: '1s' });
    const left = async () => ({ inS3: await inS3(), inPostgres: await inPostgres() });
    await expect.poll(left, { timeout: 60_000 }).toEqual({ inS3: [], inPostgres: 0 });
  },
);
