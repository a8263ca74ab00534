import pg from 'pg';
import { afterAll, describe, expect, it, onTestFinished } from 'vitest';
import { GENESIS } from '#contracts';
import { Database, findKeptSnapshot, keepSnapshot, PostgresEventStore } from '#event-store';
import { chain } from '#runtime';
import { startPostgres, until } from '#servers';
import { postgresTemplate } from '#testing';
import { gcsDatabase } from '../apps/gcs/storage/index.js';
import { PostgresSampleStore } from '../apps/gcs/storage/sample-store.js';
import { entriesAfter, scratchFolder } from './stand-alone.js';

const postgres = await startPostgres(scratchFolder(), { template: await postgresTemplate() });
afterAll(() => postgres.stop());

const LONG_MS = 600_000;
const empty = { entries: [], replies: [], records: [] };
const reply = (key: string, atMs = 5) => ({ key, digest: 'd', reply: '{"ok":true}', atMs });
const record = (position: number, fields = {}) => ({
  ...{
    kind: 'job',
    position,
    key: `j${position}`,
    project: 'a',
    state: 'FAILED',
    searchText: 'make',
    body: '{}',
  },
  ...fields,
});

async function client(url: string) {
  const connected = new pg.Client(url).on('error', () => undefined);
  await connected.connect();
  onTestFinished(() => connected.end());
  return connected;
}

let databases = 0;
async function newDatabase(options = '') {
  const name = `store_${databases++}`;
  await (await client(postgres.url())).query(`CREATE DATABASE ${name} ${options}`);
  return postgres.url(name);
}

function databaseAt(url: string) {
  const database = new Database({ url });
  onTestFinished(() => database.close());
  return database;
}

const storeAt = (url: string) => new PostgresEventStore(databaseAt(url));

async function leading(leaseMs = LONG_MS) {
  const url = await newDatabase();
  const store = storeAt(url);
  return { url, store, head: (await store.acquire('first', leaseMs))! };
}

describe('the lease', () => {
  it('goes to one of several that migrate an empty database at once', async () => {
    const url = await newDatabase();
    const heads = await Promise.all(['a', 'b', 'c'].map((holder) => storeAt(url).acquire(holder, LONG_MS)));
    expect(heads.filter(Boolean)).toEqual([{ ...GENESIS, epoch: 1 }]);
  });

  it('passes on when it is resigned, and the old epoch can no longer renew', async () => {
    const { store, head } = await leading();
    expect(await store.renew(head.epoch, LONG_MS)).toBe(true);
    expect(await store.acquire('second', LONG_MS)).toBeUndefined();
    await store.resign(head.epoch);
    expect(await store.renew(head.epoch, LONG_MS)).toBe(false);
    expect(await store.acquire('second', LONG_MS)).toMatchObject({ epoch: 2 });
    expect(await store.renew(head.epoch, LONG_MS)).toBe(false);
  });

  it('is taken from a frozen writer that has the head row locked', async () => {
    const { url, store } = await leading(1);
    const frozen = await client(url);
    await frozen.query('BEGIN; UPDATE ledger_head SET position = 7');
    expect(await until(() => store.acquire('second', LONG_MS))).toEqual({ ...GENESIS, epoch: 2 });
    await expect(frozen.query('COMMIT')).rejects.toThrow();
  });
});

describe('an append', () => {
  it('stores nothing behind a stale epoch or position', async () => {
    const { store, head } = await leading();
    const batch = { entries: entriesAfter(head, 2), replies: [reply('k')], records: [record(1)] };
    const next = (await store.acquire('first', LONG_MS))!;
    for (const stale of [head, { ...next, position: 1 }]) {
      expect(await store.append(stale, batch)).toBe(false);
      expect(await store.append(stale, empty)).toBe(false);
    }
    const stored = async () => ({
      entries: await store.read(0, { maxBytes: 1e6 }),
      replies: await store.findReplies(['k', 'other']),
      records: await store.findRecords({ kind: 'job', order: 'oldest', limit: 9 }),
    });
    expect(await stored()).toEqual(empty);
    expect(await store.append(next, empty)).toBe(true);
    expect(await store.append(next, batch)).toBe(true);
    expect(await stored()).toEqual({
      ...batch,
      records: [{ position: 1, key: 'j1', state: 'FAILED', body: '{}' }],
    });
    expect(await store.acquire('first', LONG_MS)).toMatchObject({
      position: 2,
      hash: batch.entries[1]!.hash,
    });
  });

  it('keeps text exactly', async () => {
    const { store, head } = await leading();
    const entry = chain(head, `{ "b":1.0,"a":"\\u0000 \\" \\\\ {NULL}, ' 😀 é"}\r\n`);
    await store.append(head, { ...empty, entries: [entry] });
    expect(await store.read(0, { maxBytes: 1 })).toEqual([entry]);
  });

  it('is refused by a database that could not keep text exactly', async () => {
    const store = storeAt(await newDatabase("ENCODING 'LATIN1' LOCALE 'C' TEMPLATE template0"));
    await expect(store.acquire('first', LONG_MS)).rejects.toThrow('LATIN1');
  });
});

describe('reading', () => {
  it('ends a page at its bytes or its count', async () => {
    const { store, head } = await leading();
    const entries = entriesAfter(head, 9, { text: 'é'.repeat(5000) });
    await store.append(head, { ...empty, entries });
    expect(await store.read(2, { maxBytes: 35_000 })).toEqual(entries.slice(2, 5));
    expect(await store.read(2, { maxBytes: 35_000, maxEntries: 2 })).toEqual(entries.slice(2, 4));
    expect(await store.read(9, { maxBytes: 35_000 })).toEqual([]);
  });

  it('filters records, and takes a search literally', async () => {
    const { store, head } = await leading();
    const records = [
      record(1),
      record(2, { project: 'b' }),
      record(3, { searchText: '50%' }),
      record(4, { state: 'OK' }),
    ];
    await store.append(head, { ...empty, records: [...records, record(1, { kind: 'attempt' })] });
    const found = async (filter: object) =>
      (await store.findRecords({ kind: 'job', order: 'newest', limit: 3, ...filter })).map(
        (row) => row.position,
      );
    expect(await found({})).toEqual([4, 3, 2]);
    expect(await found({ order: 'oldest', after: 1, before: 4 })).toEqual([2, 3]);
    expect(await found({ projects: ['a'], states: ['FAILED'] })).toEqual([3, 1]);
    expect(await found({ projects: [] })).toEqual([]);
    expect(await found({ search: '%' })).toEqual([3]);
    expect(await found({ key: 'j2' })).toEqual([2]);
  });

  it('finds records by name, owner and group, and by many names or prefixes at once', async () => {
    const { store, head } = await leading();
    const job = (position: number, fields: object) => record(position, { body: `${position}`, ...fields });
    const records = [
      job(1, { name: 'a%', owner: 'ann' }),
      job(2, { name: 'a%', owner: 'bob', group: 'g' }),
      job(20, { name: 'a%', project: 'b' }),
      job(3, { name: 'ab' }),
    ];
    await store.append(head, { ...empty, records });
    const found = async (filter: object) =>
      (await store.findRecords({ kind: 'job', order: 'newest', limit: 9, ...filter })).map((row) => row.body);
    expect(await found({ name: 'a%' })).toEqual(['20', '2', '1']);
    expect(await found({ name: 'a%', owner: 'ann' })).toEqual(['1']);
    expect(await found({ group: 'g' })).toEqual(['2']);
    const each = async (by: 'name' | 'keyPrefix', values: string[], projects?: string[]) =>
      (await store.lookUpRecords({ kind: 'job', by, values, projects, limit: 2 })).map(
        ({ value, body }) => `${value} ${body}`,
      );
    expect(await each('name', ['a%', 'ab', 'a'])).toEqual(['a% 20', 'a% 2', 'ab 3']);
    expect(await each('name', ['a%'], ['a'])).toEqual(['a% 2', 'a% 1']);
    expect(await each('keyPrefix', ['j2', 'j4'])).toEqual(['j2 20', 'j2 2']);
  });

  it('forgets only old replies', async () => {
    const { store, head } = await leading();
    await store.append(head, { ...empty, replies: [reply('old', 9), reply('new', 10)] });
    await store.pruneReplies(10);
    expect(await store.findReplies(['old', 'new'])).toEqual([reply('new', 10)]);
  });

  async function withEvents() {
    const { store, url, head } = await leading();
    const entries = entriesAfter(head, 50);
    await store.append(head, { ...empty, entries });
    return { store, url, at: (position: number) => ({ position, hash: entries[position - 1]!.hash }) };
  }

  it('saves no snapshot of a history that a restore has taken away', async () => {
    const { store, at } = await withEvents();
    expect(await store.saveSnapshot(at(10), ['a'])).toBe(true);
    for (const position of [10, 20, 60])
      expect(await store.saveSnapshot({ position, hash: 'lost' }, ['b'])).toBe(false);
    expect(await store.findSnapshot()).toEqual({ ...at(10), chunks: 1 });
  });

  it('prunes all but the latest snapshots and those that are kept, until others are kept in a new format', async () => {
    const { store, url, at } = await withEvents();
    const database = databaseAt(url);
    const stored = async () => {
      const found = await Promise.all([10, 20, 30, 40, 50].map((atMost) => store.findSnapshot(atMost)));
      return [...new Set(found.flatMap((snapshot) => snapshot?.position ?? []))];
    };
    for (const position of [10, 20, 30, 40, 50]) {
      await store.saveSnapshot(at(position), ['a']);
      if (position === 20) await keepSnapshot(database, at(position), 'old');
    }
    expect(await stored()).toEqual([20, 40, 50]);
    await store.saveSnapshot(at(10), ['a'], 'new');
    expect(await stored()).toEqual([10, 40, 50]);
    expect(await findKeptSnapshot(database, 'new')).toEqual({ position: 10, bytes: expect.any(Number) });
  });

  it('finds the last two whole snapshots', async () => {
    const { store, url, at } = await withEvents();
    for (const position of [10, 20, 30, 30]) await store.saveSnapshot(at(position), ['a', `${position}`]);
    await databaseAt(url).query('ALTER TABLE snapshot_chunks ADD CHECK (index < 2)', []);
    await expect(store.saveSnapshot(at(40), ['a', 'b', 'c'])).rejects.toThrow();
    expect(await store.findSnapshot()).toEqual({ ...at(30), chunks: 2 });
    expect(await store.findSnapshot(29)).toMatchObject({ position: 20 });
    expect(await store.findSnapshot(19)).toBeUndefined();
    expect([await store.snapshotChunk(20, 1), await store.snapshotChunk(10, 1)]).toEqual(['20', undefined]);
  });
});

it("keeps a level's newest samples, takes none from a deposed leader, and reads single series", async () => {
  const database = gcsDatabase({ url: await newDatabase() });
  onTestFinished(() => database.close());
  const { epoch } = (await new PostgresEventStore(database).acquire('a', LONG_MS))!;
  const store = new PostgresSampleStore(database);
  const level = { kind: 'shares', stepMs: 10 } as const;
  const sample = (fromMs: number) => ({
    fromMs,
    untilMs: fromMs + 10,
    coveredMs: 10,
    series: { a: [fromMs, 0.5], b: [1] },
  });
  const save = (by: number, ...times: number[]) =>
    store.save(by, level, times.map(sample), { newest: 3, nowMs: 100 });
  await save(epoch, 0, 10, 500);
  await save(epoch, 10, 20);
  await save(epoch, 30);
  await save(epoch - 1, 40, 50, 60);
  expect(await store.read(level, { fromMs: 0, untilMs: 999, limit: 9 })).toEqual(
    [10, 20, 30, 500].map(sample),
  );
  expect(await store.read(level, { fromMs: 20, untilMs: 35, limit: 1, series: ['a', 'c'] })).toEqual([
    { ...sample(20), series: { a: [20, 0.5] } },
  ]);
  expect(await store.extents('shares', [1, 10], 100)).toEqual([
    undefined,
    expect.objectContaining({ fromMs: 10, untilMs: 40 }),
  ]);
});
