import pg from 'pg';
import { expect, it, onTestFinished } from 'vitest';
import { emptyCluster, evolve, restoreCluster } from '#domain/cluster';
import { liveStateOf } from '#domain/testing';
import { decompressText } from '#event-store';
import { until } from '#testing';
import { ownCluster } from './use-cluster.js';

it('gives the same state from a stored snapshot plus the tail as from a full replay', async () => {
  const cluster = await ownCluster({
    workers: 2,
    env: { BERTH_SNAPSHOT_EVERY: '25' },
    replicas: { autoscaler: 0 },
  });
  const { client } = cluster;
  const database = new pg.Client(cluster.databaseUrl());
  await database.connect();
  onTestFinished(() => database.end());
  const running = await client.submit({ command: ['sleep', '600'], array: 2 });
  const waiting = await client.submit({ command: ['true'], cpu: 64 });
  await client.command('group.create', { name: 'held', bundles: [{ cpu: 1 }] });
  await client.wait(await client.submit({ shell: 'exit $((BERTH_TASK_INDEX % 2))', array: 20, retries: 1 }));
  const latest = `SELECT position::int, array_agg(compressed ORDER BY index) AS chunks
    FROM snapshot_chunks JOIN snapshots USING (position) GROUP BY position ORDER BY position DESC LIMIT 1`;
  const snapshot = await until(async () => (await database.query(latest)).rows[0]);
  await client.command('node.drain', { node: 'local-2' });

  const [replayed, restored] = [
    emptyCluster(),
    restoreCluster(await Promise.all(snapshot.chunks.map(decompressText))),
  ];
  for (const event of await cluster.events()) {
    evolve(replayed, event);
    if (event.position > snapshot.position) evolve(restored, event);
  }

  expect(replayed.position).toBeGreaterThan(snapshot.position);
  expect([...replayed.jobs.keys()]).toEqual(expect.arrayContaining([running, waiting]));
  expect(liveStateOf(restored)).toEqual(liveStateOf(replayed));

  const shown = () =>
    Promise.all([
      client.query('node.list', {}),
      client.query('job.list', {}),
      client.query('group.list', {}),
    ]);
  const live = await shown();
  await cluster.restart('gcs');
  expect(await shown(), 'gcs, started from its snapshot').toEqual(live);
  await cluster.kill('gcs', { restart: false });
  await database.query('TRUNCATE snapshots, snapshot_chunks');
  await cluster.restart('gcs');
  expect(await shown(), 'gcs, started from the first event').toEqual(live);
});
