import { execFileSync } from 'node:child_process';
import { chmodSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import pg from 'pg';
import { afterAll, describe, expect, it, onTestFinished } from 'vitest';
import { Database, PostgresEventStore, type DatabaseOptions } from '#event-store';
import { findPostgres, freePort, isListening, locate, Server, startPostgres, until } from '#servers';
import { postgresTemplate } from '#testing';
import { entriesAfter, scratchFolder } from './stand-alone.js';

const LONG_MS = 600_000;
const folder = scratchFolder();

function certificate(name: string) {
  const [cert, key] = [join(folder, `${name}.pem`), join(folder, `${name}.key`)];
  const selfSigned = `req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=${name}`;
  const rest = ['-addext', 'subjectAltName=IP:127.0.0.1', '-keyout', key, '-out', cert];
  execFileSync('openssl', [...selfSigned.split(' '), ...rest], { stdio: 'ignore' });
  return { cert, key, ca: cert };
}

const [tls, stranger] = [certificate('server'), certificate('stranger')];
const password = 'secret';
const common = { password, template: await postgresTemplate() };
const plain = await startPostgres(join(folder, 'plain'), common);
const secured = await startPostgres(join(folder, 'secured'), {
  ...common,
  tls,
  parameters: { fsync: 'off' },
});
afterAll(() => Promise.all([plain.stop(), secured.stop()]));

const hostOf = ({ settings }: typeof plain) => `127.0.0.1:${settings.port}`;
const urlOf = (hosts: string, rest = 'gcs') => `postgres://berth:${password}@${hosts}/${rest}`;

async function sql(url: string, text: string) {
  const client = new pg.Client(url);
  await client.connect();
  return client.query(text).finally(() => client.end());
}

function open(options: DatabaseOptions) {
  const database = new Database(options);
  onTestFinished(() => database.close());
  return database;
}

let databases = 0;
async function newDatabase(...servers: (typeof plain)[]) {
  const name = `case_${databases++}`;
  for (const server of servers) await sql(server.url(), `CREATE DATABASE ${name}`);
  return name;
}

/** Debian's PgBouncer in front of `plain`, with its defaults but for the mode and the size of its pool. */
async function startPooler(mode: string, size: number) {
  const [port, { account }, pgbouncer] = await Promise.all([
    freePort(),
    findPostgres(),
    locate({
      program: 'pgbouncer',
      package: 'pgbouncer',
      folders: (root) => [join(root, 'usr/sbin')],
      accepts: (version) => version.includes('PgBouncer'),
      need: 'PgBouncer',
      advice: 'sudo apt-get install pgbouncer',
    }),
  ]);
  const own = scratchFolder();
  chmodSync(own, 0o755);
  writeFileSync(join(own, 'users'), `"berth" "${password}"\n`);
  const settings = [
    `[databases]\n* = host=127.0.0.1 port=${plain.settings.port}`,
    `[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = ${port}\nunix_socket_dir =`,
    `auth_type = scram-sha-256\nauth_file = /dev/fd/3/users\npool_mode = ${mode}\ndefault_pool_size = ${size}\n`,
  ];
  writeFileSync(join(own, 'pgbouncer.ini'), settings.join('\n'));
  const program = { ...pgbouncer, account, folder: own, args: ['/dev/fd/3/pgbouncer.ini'] };
  const server = new Server(
    { ...program, name: 'pgbouncer', stopSignal: 'SIGKILL', isReady: () => isListening(port) },
    join(own, 'log'),
  );
  await server.start();
  afterAll(() => server.stop());
  return `127.0.0.1:${port}`;
}

const ways = {
  'a direct connection': hostOf(plain),
  'a session pool': await startPooler('session', 20),
  // With one session for all clients, whatever one leaves in it meets the next.
  'a transaction pool': await startPooler('transaction', 1),
};

/** Notes, for every later write to any table, the setting under which it commits. */
const WITNESS = `
  CREATE TABLE seen (name text, setting text);
  CREATE FUNCTION see() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    INSERT INTO seen VALUES (TG_TABLE_NAME, current_setting('synchronous_commit')); RETURN NULL;
  END $$;
  DO $$ DECLARE name text; BEGIN
    FOR name IN SELECT tablename FROM pg_tables WHERE schemaname = 'public' AND tablename <> 'seen' LOOP
      EXECUTE format('CREATE CONSTRAINT TRIGGER see AFTER INSERT OR UPDATE ON %I INITIALLY DEFERRED
        FOR EACH ROW EXECUTE FUNCTION see()', name);
    END LOOP;
  END $$`;

describe.each(Object.entries(ways))('through %s', (_, host) => {
  it.each([
    ['off', 'on'],
    ['remote_apply', 'remote_apply'],
  ])('every write to a database with synchronous_commit=%s commits with %s', async (given, expected) => {
    const name = await newDatabase(plain);
    await sql(plain.url(), `ALTER DATABASE ${name} SET synchronous_commit = ${given}`);
    const database = open({ url: urlOf(host, name) });
    const store = new PostgresEventStore(database);
    await store.findSnapshot();
    await sql(plain.url(name), WITNESS);

    const head = (await store.acquire('first', LONG_MS))!;
    const entries = entriesAfter(head, 2);
    await Promise.all([
      store
        .append(head, { entries, replies: [], records: [] })
        .then(() => store.saveSnapshot(entries[1]!, ['chunk'])),
      ...[1, 2, 3].map(() => store.renew(head.epoch, LONG_MS)),
      // As output and shipped folders are written.
      database.query("INSERT INTO replies VALUES ($1, '', '', 0)", ['key']),
    ]);

    expect(await store.read(0, { maxBytes: 1e6 })).toEqual(entries);
    const { rows } = await sql(plain.url(name), 'SELECT DISTINCT name, setting FROM seen');
    const tables = 'ledger_entries ledger_head replies snapshot_chunks snapshots';
    expect(rows.map((row) => `${row.name} ${row.setting}`).sort()).toEqual(
      tables.split(' ').map((table) => `${table} ${expected}`),
    );
  });

  it("statements have their timeouts, and the pooler's other clients do not", async () => {
    const url = urlOf(host, await newDatabase(plain));
    const database = open({ url });
    const text = `SELECT current_setting('statement_timeout') AS statement,
      current_setting('idle_in_transaction_session_timeout') AS idle`;
    expect((await database.urgent({ text })).rows).toEqual([{ statement: '5s', idle: '5s' }]);
    expect(await database.query(text, [])).toEqual([{ statement: '20s', idle: '5s' }]);
    expect((await sql(url, text)).rows).toEqual([{ statement: '0', idle: '0' }]);
  });

  it('a table can be vacuumed', async () => {
    const database = open({ url: urlOf(host, await newDatabase(plain)) });
    expect(await database.query('VACUUM ledger_entries', [])).toEqual([]);
  });

  it('a faulty statement is an internal error, and harms no later one', async () => {
    const database = open({ url: urlOf(host, await newDatabase(plain)) });
    await expect(database.query('SELECT $1::text', ['\0'])).rejects.toMatchObject({ code: 'internal' });
    expect(await database.query('SELECT 1 AS one', [])).toEqual([{ one: 1 }]);
  });
});

it('says once that it cannot mend fsync=off', async () => {
  const messagesOf = async (url: string) => {
    const messages: string[] = [];
    const note = (_: object, message: string) => void messages.push(message);
    const database = open({ url, log: { info: note, warn: note, error: note } });
    await Promise.all([database.query('SELECT', []), database.urgent({ text: 'SELECT' })]);
    return messages;
  };
  expect(await messagesOf(secured.url())).toEqual([expect.stringContaining('set fsync=on')]);
  expect(await messagesOf(plain.url())).toEqual([]);
});

describe('sslmode', () => {
  const servers = {
    plain: hostOf(plain),
    secured: hostOf(secured),
    misnamed: `localhost:${secured.settings.port}`,
  };
  const authorities = { none: undefined, right: tls.ca, wrong: stranger.ca };

  it.each([
    ['', 'plain', 'none', /^clear$/],
    ['', 'secured', 'wrong', /^TLS$/],
    ['sslmode=disable', 'secured', 'none', /no pg_hba.conf entry/],
    ['sslmode=allow', 'plain', 'none', /^clear$/],
    ['sslmode=allow', 'secured', 'none', /^TLS$/],
    ['sslmode=prefer', 'plain', 'none', /^clear$/],
    ['sslmode=require', 'plain', 'none', /does not support SSL/],
    ['sslmode=require', 'misnamed', 'none', /^TLS$/],
    ['sslmode=require', 'misnamed', 'right', /^TLS$/],
    ['sslmode=require', 'secured', 'wrong', /self.signed/],
    ['sslmode=require&sslrootcert=STRANGER', 'secured', 'right', /self.signed/],
    ['sslmode=no-verify', 'secured', 'wrong', /^TLS$/],
    ['sslmode=verify-ca', 'misnamed', 'right', /^TLS$/],
    ['sslmode=verify-ca', 'secured', 'none', /self.signed/],
    ['sslmode=verify-full', 'secured', 'right', /^TLS$/],
    ['sslmode=verify-full', 'misnamed', 'right', /does not match/],
    ['sslrootcert=system', 'secured', 'right', /self.signed/],
  ] as const)('"%s" to a %s server, with authority %s: %s', async (query, server, authority, expected) => {
    const file = authorities[authority];
    const url = urlOf(servers[server], `gcs?${query.replace('STRANGER', encodeURIComponent(stranger.ca))}`);
    const outcome = await open({ url, ca: file && readFileSync(file, 'utf8') })
      .query<{ ssl: boolean }>('SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()', [])
      .then(([row]) => (row!.ssl ? 'TLS' : 'clear'), String);
    expect(outcome).toMatch(expected);
  });
});

describe('several hosts', () => {
  async function setReadOnly(server: typeof plain, name: string, readOnly: boolean) {
    await sql(server.url(), `ALTER DATABASE ${name} SET default_transaction_read_only = ${readOnly}`);
    await sql(
      server.url(),
      `SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '${name}'`,
    );
  }

  it('lead to the one that takes writes, also after a failover', async () => {
    const name = await newDatabase(plain, secured);
    await setReadOnly(plain, name, true);
    const hosts = `127.0.0.1:${await freePort()},${hostOf(plain)},${hostOf(secured)}`;
    const database = open({ url: urlOf(hosts, `${name}?target_session_attrs=read-write`) });
    const port = async () =>
      (await database.query<{ port: number }>('SELECT inet_server_port() AS port', []))[0]!.port;
    expect(await port()).toBe(secured.settings.port);
    await setReadOnly(secured, name, true);
    await setReadOnly(plain, name, false);
    expect(await until(() => port().catch(() => undefined))).toBe(plain.settings.port);
  });

  it('each give their cause when none will do', async () => {
    const name = await newDatabase(plain);
    await setReadOnly(plain, name, true);
    const url = urlOf(`127.0.0.1:${await freePort()},${hostOf(plain)},${hostOf(secured)}`, name);
    await expect(open({ url }).query('SELECT', [])).rejects.toThrow(
      /ECONNREFUSED.*read-only.*with TLS: database "\w+" does not exist/,
    );
  });
});
