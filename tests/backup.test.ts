import { connect } from 'nats';
import { expect, it } from 'vitest';
import { STREAMS } from '#contracts';
import { SERVICE_NAMES } from '#local-cluster';
import { Backups, until } from '#testing';
import { sharedCluster } from './use-cluster.js';

const cluster = await sharedCluster();
const { client } = cluster;
const backups = new Backups(cluster);
const [gcsDump, autoscalerDump] = [cluster.at('gcs.dump'), cluster.at('autoscaler.dump')];
const NAP = 'sleep 86400';

const runs = (text: string) => cluster.processes().some(({ commandLine }) => commandLine.includes(text));
const submitKept = () => client.submit({ command: ['echo', 'kept'] }, { key: 'kept' });
const restoreRecord = async () =>
  (await cluster.events('timeline.started')).find(({ data }) => data.reason === 'restored')?.data;

async function outputOf(job: string) {
  let output = '';
  for await (const { data } of client.logs(job)) output += atob(data);
  return output;
}

async function napOn(selector: string) {
  const job = await client.submit({ shell: `echo up; exec ${NAP}`, selector });
  await until(() => outputOf(job));
  return job;
}

// Before the backup: a node type, a token and a finished job. After it: a task on a launched worker, and one on the other.
const type = { name: 'burst', provider: 'local', resources: { cpu: 1, memory: '1Gi' }, max: 1 };
await client.command('apply', { objects: [{ kind: 'NodeType', ...type, labels: { pool: 'burst' } }] });
const reader = await client.createToken({ name: 'kept', role: 'reader', projects: ['default'] });
const kept = (await client.wait(await submitKept())).id;
await backups.dump('gcs', gcsDump);
const lost = await napOn('pool=burst');
await napOn('pool!=burst');
await backups.dump('autoscaler', autoscalerDump);
const { head } = await client.query('events.list', { limit: 1 });
await until(async () => (await cluster.metric('gcs', 'berth_relay_position'))! >= head.position);
await Promise.all(SERVICE_NAMES.map((name) => cluster.kill(name, { restart: false })));
const replaced = await backups.restore('gcs', gcsDump);

it('notices a restore that only the stream can tell of, and has all that the backup held', async () => {
  await cluster.restart('gcs');

  const { lostPosition, lostHash } = await until(restoreRecord);
  expect(replaced[lostPosition! - 1].hash).toBe(lostHash);
  expect(cluster.logs(1000)).toContain('the database was restored from an older backup');
  expect((await cluster.clientOf(reader.secret).query('job.get', { job: kept })).state).toBe('SUCCEEDED');
  expect([await outputOf(kept), await submitKept()]).toEqual(['kept\n', kept]);
  await expect(client.query('job.get', { job: lost })).rejects.toMatchObject({ code: 'unknown-job' });
  await expect(client.events({ after: head }).next()).rejects.toMatchObject({ code: 'diverged' });
});

it('notices a restore of both databases that only a worker can tell of, and ends what the ledger lacks', async () => {
  await cluster.kill('gcs', { restart: false });
  const nats = await connect(cluster.natsOptions);
  await (await nats.jetstreamManager()).streams.delete(STREAMS.events);
  await nats.close();
  await backups.restore('gcs', gcsDump);
  await backups.restore('autoscaler', autoscalerDump);
  expect([runs(NAP), runs('/instances/')]).toEqual([true, true]);

  await Promise.all(SERVICE_NAMES.map((name) => cluster.restart(name)));

  const { lostPosition, lostHash } = await until(restoreRecord);
  expect(replaced[lostPosition! - 1].hash).toBe(lostHash);
  await until(async () => (await backups.ledger('autoscaler')).at(-1)?.text.includes('instance.terminated'));
  await until(() => !runs(NAP) && !runs('/instances/'));
  expect((await client.wait(await client.submit({ command: ['true'] }))).state).toBe('SUCCEEDED');
  await cluster.verify();
}, 240_000);
