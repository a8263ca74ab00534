import { writeFileSync } from 'node:fs';
import { expect, it } from 'vitest';
import { Backups, until } from '#testing';
import { ownCluster } from './use-cluster.js';

it('runs, restarts and audits on archived events, and names those whose blob is gone', async () => {
  const cluster = await ownCluster({ replicas: { autoscaler: 0 }, env: { BERTH_ARCHIVE_AFTER: '1s' } });
  const { client } = cluster;
  const backups = new Backups(cluster);
  const archiveAll = async () => {
    const { head } = await client.query('events.list', { limit: 1 });
    await until(async () => (await client.query('cluster.storage', {})).archivedPosition >= head.position);
    return head;
  };
  const ended = (await client.wait(await client.submit({ command: ['seq', '10000'], array: 2 }))).id;
  const running = await client.submit({
    shell: `until [ -e ${cluster.at('go')} ]; do sleep 0.05; done; echo late`,
  });
  await cluster.event('attempt.started', { job: running });
  const attempts = await client.query('job.attempts', { job: ended });
  const head = await archiveAll();

  await Promise.all([cluster.restart('gcs'), cluster.restart('scheduler')]);
  writeFileSync(cluster.at('go'), '');
  await client.wait(running);
  await client.wait(await client.submit({ command: ['true'] }));

  const { secret } = await client.createToken({ name: 'reader', role: 'reader', projects: ['default'] });
  // It gives up on a gcs that is slow to answer, and says so.
  const statusWith = (flags: string[], env = {}) =>
    until(async () => {
      const { stdout, stderr } = await cluster.spawn(['status', ...flags], { env }).done;
      return stderr === '' && stdout;
    });
  const [logs, audit, status, text, readers] = await Promise.all([
    cluster.output('logs', running),
    cluster.json('audit', 'verify', '--head', head.hash),
    statusWith(['--json']).then(JSON.parse),
    statusWith([]),
    statusWith(['--json'], { BERTH_TOKEN: secret }).then(JSON.parse),
  ]);
  expect([logs, audit.ok]).toEqual(['late', true]);
  expect(await client.query('job.attempts', { job: ended })).toEqual(attempts);
  const { totalBytes, ...parts } = status.storage.database;
  expect(Object.values(parts).reduce((sum, bytes) => sum + bytes)).toBe(totalBytes);
  expect(status.storage.blobStore).toMatchObject({
    kind: 'database',
    outputBytes: expect.toSatisfy((it) => it > 8e4),
  });
  expect(text).toMatch(/^ledger +\d.*^archive, to position \d+ +[1-9]/ms);
  expect([readers.httpUrl, readers.storage]).toEqual([status.httpUrl, undefined]);

  await backups.sql(
    'gcs',
    'DELETE FROM blobs WHERE id = (SELECT blob FROM ledger_segments ORDER BY position LIMIT 1)',
  );
  const failed = await until(async () => {
    const result = await cluster.berth('audit', 'verify');
    return result.code !== 0 && result;
  });
  expect(failed).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/positions 1 to \d+ .* is missing/),
  });
});
