import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { expect, it, onTestFinished } from 'vitest';
import { ledgerFormat, type Cursor } from '#contracts';
import { emptyCluster, evolve, snapshotOf } from '#domain/cluster';
import { Database, PostgresEventStore } from '#event-store';
import { chain, eventText, LEASE_MS } from '#runtime';
import { postgresUrl } from '#servers';
import { holdsWithin, until, type TestCluster } from '#testing';
import { ownCluster, ownSandbox } from './use-cluster.js';

const FOLLOWERS = ['scheduler', 'worker-gateway', 'autoscaler'];
const NO_FOLLOWERS = Object.fromEntries(FOLLOWERS.map((name) => [name, 0]));
const HALTED = { status: 503, error: { code: 'halted', retryable: false } };

interface Planted {
  type: string;
  version: number;
}

/** A service's database, written to as a later release would. */
class Store {
  private readonly database: Database;
  readonly events: PostgresEventStore;

  constructor(cluster: TestCluster, name: 'gcs' | 'autoscaler') {
    this.database = new Database({ url: cluster.databaseUrl(name) });
    this.events = new PostgresEventStore(this.database);
    onTestFinished(() => this.database.close());
  }

  /** Its service must be down. */
  async append(textAt: (position: number) => string): Promise<Cursor> {
    const head = await until(() => this.events.acquire('a later release', 60_000));
    const entry = chain(head, textAt(head.position + 1));
    expect(await this.events.append(head, { entries: [entry], replies: [], records: [] })).toBe(true);
    await this.events.resign(head.epoch);
    return entry;
  }

  plant({ type, version }: Planted): Promise<Cursor> {
    const envelope = { time: new Date().toISOString(), actor: 'gcs', cause: { command: 'upgrade' } };
    return this.append((position) =>
      eventText({ ...envelope, position, type, version, data: { node: 'n' } }),
    );
  }

  /** gcs starts from this snapshot and so never reads the event: it stands in for the later release. */
  async snapshotPast({ position, hash }: Cursor): Promise<void> {
    const state = emptyCluster();
    for (const entry of await this.events.read(0, { maxBytes: 2 ** 24, maxEntries: position - 1 }))
      evolve(state, ledgerFormat.decode(entry));
    state.position = position;
    await this.events.saveSnapshot({ position, hash }, snapshotOf(state));
  }

  async head(): Promise<{ epoch: number; position: number; holder: string }> {
    const [head] = await this.database.query('SELECT epoch, position, holder FROM ledger_head', []);
    return head;
  }
}

function logged(cluster: TestCluster, name: string, words: string): string[] {
  const lines = readFileSync(cluster.folder.logFile(name), 'utf8').split('\n');
  return lines.filter((line) => line.includes(words));
}

async function readiness(cluster: TestCluster, name: string): Promise<object> {
  const response = await fetch(`http://127.0.0.1:${cluster.record.ports[name]}/readyz`);
  return { status: response.status, ...(await response.json()) };
}

const describing = ({ position }: Cursor, { type, version }: Planted) =>
  expect.stringMatching(`position ${position}: the event is ${type} version ${version}, .*upgrade Berth`);

it('halts the followers, which say so once and harm no task, until they are upgraded', async () => {
  const cluster = await ownCluster({ env: { BERTH_CLOSED_TIMEOUT: '1s', BERTH_SILENCE_TIMEOUT: '6s' } });
  const { client } = cluster;
  // Without a node type the autoscaler follows nothing.
  const nodeType = { name: 'spare', provider: 'local', resources: { cpu: 1, memory: '1Gi' }, max: 1 };
  await client.command('apply', { objects: [{ kind: 'NodeType', ...nodeType }] });
  const [began, release] = [cluster.at('began'), cluster.at('release')];
  const job = await client.submit({ shell: `touch ${began}; until [ -e ${release} ]; do sleep 0.1; done` });
  const { position: startedAt } = await cluster.event('attempt.started');
  await until(() => existsSync(began));
  for (const name of FOLLOWERS)
    await until(async () => (await cluster.metric(name, 'berth_ledger_position')) >= startedAt);

  const planted = { type: 'node.teleported', version: 1 };
  await cluster.kill('gcs', { restart: false });
  const store = new Store(cluster, 'gcs');
  const at = await store.plant(planted);
  await store.snapshotPast(at);
  await cluster.restart('gcs');
  for (const name of FOLLOWERS) await until(() => logged(cluster, name, 'stopped following').length > 0);
  const queued = await client.submit({ command: ['true'] });
  // By now the gateway has been out of touch for longer than a closed connection takes to kill a node.
  await until(async () => (await cluster.metric('worker-gateway', 'berth_gateway_connections')) === 0);

  for (const name of FOLLOWERS) {
    expect(logged(cluster, name, planted.type), name).toEqual([describing(at, planted)]);
    expect(logged(cluster, name, 'dropping state'), name).toEqual([]);
    expect(await cluster.metric(name, 'berth_ledger_position'), name).toBe(at.position - 1);
  }
  for (const name of FOLLOWERS) expect(await readiness(cluster, name), name).toMatchObject(HALTED);
  expect(await cluster.metric('gcs', 'berth_relay_position')).toBeGreaterThan(at.position);

  // Started anew, they too begin beyond the event.
  for (const name of FOLLOWERS) await cluster.restart(name);
  writeFileSync(release, '');
  for (const id of [job, queued]) expect((await client.wait(id)).state).toBe('SUCCEEDED');
  expect(await cluster.events('attempt.placed', { job })).toHaveLength(1);
  expect(await cluster.events('node.died')).toEqual([]);
});

it('fails the commands that fold it, while the others pass it on', async () => {
  const cluster = await ownCluster({ workers: 0, replicas: NO_FOLLOWERS });
  await cluster.event('timeline.started');
  const planted = { type: 'node.retired', version: 99 };
  await cluster.kill('gcs', { restart: false });
  const store = new Store(cluster, 'gcs');
  const at = await store.plant(planted);
  await store.snapshotPast(at);
  await cluster.restart('gcs');

  expect(await cluster.output('events', '--json')).toContain('"version":99');
  const file = cluster.at('ledger.jsonl');
  writeFileSync(file, await cluster.output('audit', 'export'));
  for (const source of [[], ['--file', file]]) {
    const audit = (...args: string[]) => cluster.berth('audit', ...args, ...source);
    expect(await audit('verify')).toMatchObject({ code: 1, stdout: describing(at, planted) });
    for (const args of [['state'], ['usage'], ['who', '--node', 'n']])
      expect(await audit(...args)).toMatchObject({ code: 1, stdout: '', stderr: describing(at, planted) });
    expect(await audit('state', '--at', String(at.position - 1))).toMatchObject({ code: 0 });
  }
});

it.each([
  ['gcs', { type: 'node.retired', version: 99 }],
  ['gcs', 'not an event'],
  ['autoscaler', { type: 'instance.resized', version: 1 }],
] as const)('keeps %s from leading on %j, and leaves the lease to others', async (name, planted) => {
  const cluster = await ownCluster({ workers: 0, replicas: { scheduler: 0 } });
  await cluster.kill(name, { restart: false });
  const store = new Store(cluster, name);
  const at = await (typeof planted === 'string' ? store.append(() => planted) : store.plant(planted));
  const { epoch } = await store.head();
  await cluster.restart(name, { wait: false });
  await until(() => logged(cluster, name, 'will not lead').length > 0);
  await until(async () => (await store.head()).holder === '');
  const pid = cluster.pid(name);

  const leadsAgain = async () => (await store.head()).epoch > epoch + 1;
  expect(await holdsWithin(LEASE_MS, leadsAgain)).toBeUndefined();
  expect(await store.head()).toEqual({ epoch: epoch + 1, position: at.position, holder: '' });
  expect(logged(cluster, name, 'will not lead')).toEqual([
    typeof planted === 'string'
      ? expect.stringMatching(`position ${at.position}: the text is not an event.*upgrade Berth`)
      : describing(at, planted),
  ]);
  expect(cluster.pid(name)).toBe(pid);
  expect(await readiness(cluster, name)).toMatchObject(HALTED);
});

it('fails `berth up` with the cause, without waiting for gcs to become ready', async () => {
  const box = ownSandbox();
  await box.output('up', '--detach', '--workers', '0');
  const { ports, postgresPassword: password } = box.folder.read('cluster')!;
  const database = new Database({ url: postgresUrl({ port: ports.postgres, password }, 'gcs') });
  await database
    .query(`UPDATE ledger_entries SET text = 'not an event' WHERE position = 1`, [])
    .then(() => database.query('DELETE FROM snapshots', []))
    .finally(() => database.close());
  await box.output('down');

  expect(await box.berth('up', '--detach')).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/gcs does not start.*will not lead: position 1: /s),
  });
});

it('discards a snapshot of another version, in a follower and in gcs', async () => {
  const cluster = await ownCluster({ replicas: { autoscaler: 0 } });
  const { client } = cluster;
  const runs = async () => (await client.wait(await client.submit({ command: ['true'] }))).state;
  const store = new Store(cluster, 'gcs');
  const { head } = await client.query('events.list', {});
  await store.events.saveSnapshot(head, [JSON.stringify([['head', 99, head.position, 'later']])]);

  await cluster.restart('scheduler');
  expect(await runs()).toBe('SUCCEEDED');
  await cluster.restart('gcs');
  expect(await runs()).toBe('SUCCEEDED');
  await cluster.restart('scheduler');
  for (const name of ['scheduler', 'gcs'])
    expect(logged(cluster, name, 'cannot use the snapshot'), name).toHaveLength(1);
});
