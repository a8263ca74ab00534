import { connect } from 'nats';
import { expect, it } from 'vitest';
import { STREAMS } from '#contracts';
import { SERVICE_NAMES } from '#local-cluster';
import { Backups, until, type TestCluster } from '#testing';
import { ownCluster } from './use-cluster.js';

const NAP = 'sleep 86400';

const submitKept = ({ client }: TestCluster) => client.submit({ command: ['echo', 'kept'] }, { key: 'kept' });
const restoreRecord = async (cluster: TestCluster) =>
  (await until(async () => (await cluster.events('timeline.started', { reason: 'restored' }))[0])).data;
const verifyFromCheckpoint = (cluster: TestCluster) =>
  cluster.berth('audit', 'verify', '--checkpoint', cluster.at('checkpoint'));

async function outputOf({ client }: TestCluster, job: string) {
  let output = '';
  for await (const { data } of client.logs(job)) output += Buffer.from(data);
  return output;
}

async function napOn(cluster: TestCluster, selector: string) {
  const job = await cluster.client.submit({ shell: `echo up; exec ${NAP}`, selector });
  await until(() => outputOf(cluster, job));
  return job;
}

/**
 * Leaves the services dead and gcs's database restored. Before the backup: a node type, a token and a finished job.
 * After it: a task on a launched worker, and one on the other.
 */
async function restoredCluster(beforeLoss?: (cluster: TestCluster) => Promise<unknown>) {
  const cluster = await ownCluster();
  const { client } = cluster;
  const backups = new Backups(cluster);
  const type = { name: 'burst', provider: 'local', resources: { cpu: 1, memory: '1Gi' }, max: 1 };
  await client.command('apply', { objects: [{ kind: 'NodeType', ...type, labels: { pool: 'burst' } }] });
  const reader = await client.createToken({ name: 'kept', role: 'reader', projects: ['default'] });
  const kept = (await client.wait(await submitKept(cluster))).id;
  await backups.dump('gcs', cluster.at('gcs.dump'));
  const lost = await napOn(cluster, 'pool=burst');
  await napOn(cluster, 'pool!=burst');
  await backups.dump('autoscaler', cluster.at('autoscaler.dump'));
  await beforeLoss?.(cluster);
  const { head } = await client.query('events.list', { limit: 1 });
  await until(async () => (await cluster.metric('gcs', 'berth_relay_position'))! >= head.position);
  await Promise.all(SERVICE_NAMES.map((name) => cluster.kill(name, { restart: false })));
  const replaced = await backups.restore('gcs', cluster.at('gcs.dump'));
  return { cluster, client, backups, reader, kept, lost, head, replaced };
}

it('notices a restore that only the stream can tell of, and has all that the backup held', async () => {
  const { cluster, client, reader, kept, lost, head, replaced } = await restoredCluster(async (cluster) => {
    await verifyFromCheckpoint(cluster);
    expect(await verifyFromCheckpoint(cluster)).toMatchObject({
      code: 0,
      stdout: expect.stringMatching(/^going on .*\nok: .*\nok: .* autoscaler/),
    });
  });

  await cluster.restart('gcs');

  const { lostPosition, lostHash } = await restoreRecord(cluster);
  expect(replaced[lostPosition! - 1].hash).toBe(lostHash);
  expect(cluster.logs(1000)).toContain('the database was restored from an older backup');
  expect((await cluster.clientOf(reader.secret).query('job.get', { job: kept })).state).toBe('SUCCEEDED');
  expect([await outputOf(cluster, kept), await submitKept(cluster)]).toEqual(['kept\n', kept]);
  await expect(client.query('job.get', { job: lost })).rejects.toMatchObject({ code: 'unknown-job' });
  await expect(client.events({ after: head }).next()).rejects.toMatchObject({ code: 'diverged' });
  expect(await verifyFromCheckpoint(cluster)).toMatchObject({
    code: 1,
    stdout: expect.stringMatching(/^position \d+: the checkpoint's event/m),
  });
});

it('notices a restore of both databases that only a worker can tell of, and ends what the ledger lacks', async () => {
  const { cluster, client, backups, replaced } = await restoredCluster();
  const runs = (text: string) => cluster.processes().some(({ commandLine }) => commandLine.includes(text));
  const nats = await connect(cluster.natsOptions);
  await (await nats.jetstreamManager()).streams.delete(STREAMS.events);
  await nats.close();
  await backups.restore('autoscaler', cluster.at('autoscaler.dump'));
  expect([runs(NAP), runs('/instances/')]).toEqual([true, true]);

  await Promise.all(SERVICE_NAMES.map((name) => cluster.restart(name)));

  const { lostPosition, lostHash } = await restoreRecord(cluster);
  expect(replaced[lostPosition! - 1].hash).toBe(lostHash);
  await until(async () => (await backups.ledger('autoscaler')).at(-1)?.text.includes('instance.terminated'));
  await until(() => !runs(NAP) && !runs('/instances/'));
  expect((await client.wait(await client.submit({ command: ['true'] }))).state).toBe('SUCCEEDED');
  await cluster.verify();
}, 240_000);
