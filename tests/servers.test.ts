import { mkdtempSync, readFileSync, rmSync, statSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { connect } from 'nats';
import pg from 'pg';
import { afterAll, describe, expect, it, onTestFinished } from 'vitest';
import {
  descendantsOf,
  freePort,
  identify,
  isAlive,
  signal,
  startNats,
  startPostgres,
  until,
} from '#servers';
import { REPOSITORY, RunningCommand } from '#testing';

const root = mkdtempSync(join(tmpdir(), 'berth servers '));
afterAll(() => rmSync(root, { recursive: true, force: true }));

async function query(url: string, sql: string) {
  const client = new pg.Client(url);
  await client.connect();
  return (await client.query(sql).finally(() => client.end())).rows;
}

it('gives no other process a port that was chosen and is not yet listened on', async () => {
  const port = await freePort();
  const script = `import { freePort } from '#servers'; await freePort({ from: ${port}, to: ${port + 1} });`;
  const other = new RunningCommand([process.execPath, '--input-type=module', '--eval', script], {
    cwd: REPOSITORY,
  });

  expect(await other.done).toMatchObject({ code: 1, stderr: expect.stringContaining('found no free port') });
});

describe('a private Postgres', () => {
  it('keeps its data through kill -9, though a frozen backend survives the server', async () => {
    const postgres = await startPostgres(root);
    onTestFinished(() => postgres.stop());
    await query(postgres.url(), 'CREATE TABLE kept AS SELECT 42 AS answer');
    const children = descendantsOf([identify(postgres.pid!)!]);
    const survivor = children.find(({ commandLine }) => commandLine.includes('checkpointer'))!;
    signal(survivor, 'SIGSTOP');

    await postgres.kill();
    await postgres.start();

    expect(isAlive(survivor)).toBe(false);
    expect(await query(postgres.url(), 'SELECT * FROM kept')).toEqual([{ answer: 42 }]);
    expect(await query(postgres.url('autoscaler'), 'SHOW fsync')).toEqual([{ fsync: 'on' }]);
    expect(statSync(root).mode & 0o777).toBe(0o700);
    expect(readFileSync(postgres.logFile, 'utf8')).not.toContain(postgres.settings.password);
    await expect(
      query(postgres.url().replace(postgres.settings.password, 'wrong'), 'SELECT 1'),
    ).rejects.toThrow('password authentication failed');
  });
});

describe('a private NATS', () => {
  it('refuses a client without the password, and keeps streams through kill -9', async () => {
    const nats = await startNats(join(root, 'lone'));
    onTestFinished(() => nats.stop());
    const options = { servers: nats.url, user: nats.user, pass: nats.password, reconnect: false };
    await expect(connect({ servers: nats.url })).rejects.toThrow(/authorization/i);
    await (await (await connect(options)).jetstreamManager()).streams.add({ name: 'kept' });

    await nats.kill();
    await nats.start();

    const streams = (await (await connect(options)).jetstreamManager()).streams;
    expect(await streams.names().next()).toEqual(['kept']);
  });

  it('replicates a stream over three nodes', async () => {
    const nats = await startNats(join(root, 'three'), { nodes: 3 });
    onTestFinished(() => nats.stop());
    const servers = nats.url.split(',');
    const connection = await connect({ servers, user: nats.user, pass: nats.password, reconnect: false });
    const { streams } = await connection.jetstreamManager({ checkAPI: false, timeout: 500 });

    // The servers elect a leader before they take a stream, and then the stream's copies elect their own.
    await until(() => streams.add({ name: 'spread', num_replicas: 3 }).catch(() => undefined));
    const { leader, replicas } = await until(async () => {
      const { cluster } = await streams.info('spread').catch(() => ({}));
      return cluster?.leader && cluster.replicas?.every(({ current }) => current) && cluster;
    });

    expect([leader, ...replicas.map(({ name }) => name)].sort()).toEqual(['nats', 'nats-2', 'nats-3']);
  });
});
