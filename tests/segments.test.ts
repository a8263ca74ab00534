import { randomBytes } from 'node:crypto';
import { afterAll, describe, expect, it, onTestFinished } from 'vitest';
import { GENESIS, type LedgerEntry } from '#contracts';
import { compressEntries, PostgresEventStore } from '#event-store';
import { chain } from '#runtime';
import { startPostgres } from '#servers';
import { postgresTemplate } from '#testing';
import { blobName, type BlobStore } from '../apps/gcs/storage/blob-store.js';
import { gcsDatabase } from '../apps/gcs/storage/index.js';
import { LedgerArchive } from '../apps/gcs/storage/ledger-archive.js';
import { LedgerSealer } from '../apps/gcs/storage/ledger-sealer.js';
import { isPlacedSql } from '../apps/gcs/storage/placed.js';
import { storageUsage } from '../apps/gcs/storage/usage.js';
import { entriesAfter, scratchFolder } from './stand-alone.js';

const postgres = await startPostgres(scratchFolder(), { template: await postgresTemplate() });
const database = gcsDatabase({ url: postgres.url() });
afterAll(async () => {
  await database.close();
  await postgres.stop();
});

const ALL = { maxBytes: 1e9 };
const LATER_MS = Date.parse('2030-01-01');
const sql = (text: string, ...values: unknown[]) => database.query<Record<string, never>>(text, values);
const segments = () => sql('SELECT * FROM ledger_segments ORDER BY position');
const damageOf = ({ previous_position: previous, position }, cause: string) => ({
  code: 'ledger-damaged',
  message: expect.stringMatching(`positions ${previous + 1} to ${position} cannot be read: .*${cause}`),
});

async function drain(batch: () => Promise<number>) {
  while ((await batch()) > 0);
}

/** As a restore of an empty backup would. */
function empty() {
  return sql(
    `TRUNCATE ledger_entries, ledger_segments, sealed_placements, records, task_records, output_chunks;
     UPDATE ledger_head SET position = 0, hash = '${GENESIS.hash}'; UPDATE ledger_archive SET position = 0, bytes = 0`,
  );
}

function newLedger() {
  onTestFinished(async () => void (await empty()));
  const held = new Map<string, Uint8Array>();
  const blobs: BlobStore = {
    put: async (key, data) => void held.set(blobName(key), Uint8Array.from(data)),
    get: async (key) => held.get(blobName(key)),
    delete: () => Promise.reject(new Error('nothing archived may be deleted')),
  };
  // A new archive for each read, so that nothing comes from its memory.
  const store = new PostgresEventStore(database, (range) => new LedgerArchive(database, blobs).read(range));
  const [sealer, archive] = [new LedgerSealer(database), new LedgerArchive(database, blobs)];
  const entries: LedgerEntry[] = [];
  return {
    ...{ held, blobs, store, sealer, archive, entries },
    async add(count: number, data: object = { text: 'é"\n😀\0'.repeat(20) }, type?: string, records = []) {
      const head = (await store.acquire('leader', 1000))!;
      const added = entriesAfter(head, count, data, type);
      await store.append(head, { entries: added, replies: [], records });
      entries.push(...added);
    },
    sealAll: () => drain(() => sealer.sealBefore(LATER_MS)),
    archiveAll: () => drain(() => archive.archiveBefore(LATER_MS)),
  };
}

/** Runs something else just before the first statement that has these words. */
function interrupted(words: string, interruption: () => Promise<unknown>) {
  let pending = true;
  return {
    async query(text: string, values: unknown[]) {
      if (pending && text.includes(words)) {
        pending = false;
        await interruption();
      }
      return database.query<never>(text, values);
    },
  };
}

describe('a ledger in the archive, in segments and in rows', () => {
  it('reads as one chain, in pages of any bounds', async () => {
    const { add, store, sealer, entries, sealAll, archiveAll } = newLedger();
    await add(300);
    await add(1, { text: randomBytes(900_000).toString('base64') });
    await add(300);
    await sealAll();
    await archiveAll();
    await add(2000);
    await drain(() => sealer.sealFull());

    const sealed = (await segments()).at(-1)!.position;
    expect([sealed > 601, sealed <= entries.length - 1024]).toEqual([true, true]);
    expect(await sql('SELECT min(position) FROM ledger_entries')).toEqual([{ min: sealed + 1 }]);
    expect(await store.read(0, ALL)).toEqual(entries);
    for (const after of [0, 299, 300, 600, 601, sealed - 1, sealed, entries.length]) {
      expect(await store.read(after, { maxBytes: 1 })).toEqual(entries.slice(after, after + 1));
      expect(await store.read(after, { ...ALL, maxEntries: 400 })).toEqual(entries.slice(after, after + 400));
    }
    const maxBytes = 3 * Buffer.byteLength(entries[600].text);
    expect(await store.read(600, { maxBytes })).toEqual(entries.slice(600, 603));
  });

  it('gives a record without a body the text of its event', async () => {
    const { add, store, entries, sealAll, archiveAll } = newLedger();
    for (const [task, move] of [() => sealAll().then(archiveAll), sealAll, () => undefined].entries()) {
      const record = { kind: 'attempt', key: 'j', project: 'a', state: '', searchText: '' };
      await add(3, { task }, undefined, [{ ...record, position: 3 * task + 2, about: { tasks: [task] } }]);
      await move();
    }
    const expected = [1, 4, 7].map((index) => ({ body: entries[index].text }));
    expect(await store.findRecords({ kind: 'attempt', order: 'oldest', limit: 9 })).toMatchObject(expected);
    expect(
      await store.findTaskRecords({ kind: 'attempt', job: 'j', tasks: [0, 1, 2], before: 99 }),
    ).toMatchObject(expected);
  });

  it('knows a sealed placement from one of a history that was lost', async () => {
    const { add, sealAll } = newLedger();
    for (const attempt of ['a1-old', 'a2-old', 'a3-new']) await add(1, { attempt }, 'attempt.placed');
    await sealAll();
    const isPlaced = async (attempt: string) =>
      (await sql(`SELECT ${isPlacedSql('$1::text', '$2')} AS is`, attempt, parseInt(attempt.slice(1))))[0].is;
    const answers = await Promise.all(['a1-old', 'a3-new', 'a3-old', 'a2-other', 'a4-new'].map(isPlaced));
    expect(answers).toEqual([true, true, false, false, false]);
  });
});

describe('sealing', () => {
  it('leaves the room of its rows to new ones', async () => {
    const { add, sealer, sealAll } = newLedger();
    const sizes = [];
    for (let round = 0; round < 3; round++) {
      await add(1000);
      sizes.push((await sql("SELECT pg_relation_size('ledger_entries') AS bytes"))[0].bytes);
      await sealAll();
      await sealer.vacuum();
    }
    expect(sizes[2]).toBeLessThan(1.2 * sizes[0]);
  });

  it('stops at an event that was changed', async () => {
    const { add, sealAll } = newLedger();
    await add(5);
    await sql("UPDATE ledger_entries SET text = replace(text, 'ci', 'me') WHERE position = 3");
    await expect(sealAll()).rejects.toThrow('position 3 was changed');
    expect(await segments()).toEqual([]);
  });

  it('loses nothing to several leaders at once', async () => {
    const { add, store, sealer, entries, sealAll } = newLedger();
    await add(2000);
    await Promise.allSettled([sealer.sealFull(), sealAll(), sealer.sealFull(), sealAll()]);
    expect(await store.read(0, ALL)).toEqual(entries);
  });

  it('does not write what a restore has taken away', async () => {
    const { add, store, entries } = newLedger();
    await add(5);
    const restore = () => empty().then(() => add(5, { other: 'history' }));
    await new LedgerSealer(interrupted('INSERT INTO ledger_segments', restore)).sealBefore(LATER_MS);
    expect(await store.read(0, ALL)).toEqual(entries.slice(5));
  });
});

describe('archiving', () => {
  it('takes only what is old enough', async () => {
    const { add, sealer, archive, sealAll } = newLedger();
    await add(5);
    const theirTimeMs = Date.parse('2026-01-01');
    expect(await sealer.sealBefore(theirTimeMs)).toBe(0);
    await sealAll();
    expect([await archive.archiveBefore(theirTimeMs), await archive.archiveBefore(theirTimeMs + 1)]).toEqual([
      0, 5,
    ]);
  });

  it('keeps the data until the blob store gives it back, and goes on after a crash', async () => {
    const { add, store, held, blobs, entries, sealAll, archiveAll } = newLedger();
    await add(500);
    await sealAll();
    const forgetful = new LedgerArchive(database, { ...blobs, put: () => Promise.resolve() });
    await expect(forgetful.archiveBefore(LATER_MS)).rejects.toThrow('does not give back');
    const crashing = interrupted('UPDATE ledger_archive', () => Promise.reject(new Error('crash')));
    await expect(new LedgerArchive(crashing, blobs).archiveBefore(LATER_MS)).rejects.toThrow('crash');
    expect((await segments()).filter(({ data }) => !data)).toEqual([]);

    await archiveAll();
    expect((await segments()).filter(({ data }) => data)).toEqual([]);
    expect([held.size, await store.read(0, ALL)]).toEqual([1, entries]);
  });

  it.each(['a newer leader', 'a restore'])('changes nothing behind %s', async (what) => {
    const { add, store, blobs, entries, sealAll, archiveAll } = newLedger();
    await add(5);
    await sealAll();
    const overtake = async () => {
      if (what === 'a restore') await empty().then(() => entries.splice(0));
      await add(5, { other: 'history' });
      await sealAll();
      if (what === 'a newer leader') await archiveAll();
    };
    await new LedgerArchive(interrupted('UPDATE ledger_archive', overtake), blobs).archiveBefore(LATER_MS);
    expect(await store.read(0, ALL)).toEqual(entries);
    expect((await storageUsage(database, 's3')).archivedPosition).toBe(what === 'a restore' ? 0 : 10);
  });
});

describe('damage', () => {
  async function threeSegments() {
    const ledger = newLedger();
    for (let made = 0; made < 3; made++) await ledger.add(5).then(ledger.sealAll);
    const forged = ledger.entries
      .slice(5, 10)
      .map((entry) => ({ ...entry, text: entry.text.replace('ci', 'me') }));
    return { ...ledger, forged, middle: (await segments())[1] };
  }

  it.each([
    ['changed', 'UPDATE ledger_segments SET data = $1 WHERE position = 10', 'damaged or was changed'],
    [
      'cut short',
      'UPDATE ledger_segments SET data = substring($1::bytea FOR 30) WHERE position = 10',
      'damaged',
    ],
    ['removed', 'DELETE FROM ledger_segments WHERE position = 10 AND data <> $1', 'lacks them'],
  ])(
    'to a segment that was %s is named by its positions, and hides no other',
    async (_, statement, cause) => {
      const { store, entries, forged, middle } = await threeSegments();
      await sql(statement, await compressEntries(forged));
      expect(await store.read(0, ALL)).toEqual(entries.slice(0, 5));
      await expect(store.read(5, ALL)).rejects.toMatchObject(damageOf(middle, cause));
      expect(await store.read(10, ALL)).toEqual(entries.slice(10));
    },
  );

  it('that comes with a new hash breaks the chain at the next segment', async () => {
    const { store, entries, forged } = await threeSegments();
    const { hash } = forged.reduce((previous, { text }) => chain(previous, text), entries[4]);
    await sql(
      'UPDATE ledger_segments SET data = $1, hash = $2 WHERE position = 10',
      await compressEntries(forged),
      hash,
    );
    const [last, next] = await store.read(9, ALL);
    expect(chain(last, next.text).hash).not.toBe(next.hash);
  });

  it('to a blob names it too', async () => {
    const { store, held, middle, archiveAll } = await threeSegments();
    await archiveAll();
    const [[name, data]] = held;
    held.set(name, data.slice(0, middle.bytes + 20));
    const blob = name.split('/')[0];
    await expect(store.read(5, ALL)).rejects.toMatchObject(damageOf(middle, `${blob} is damaged`));
    held.clear();
    await expect(store.read(5, ALL)).rejects.toMatchObject(damageOf(middle, `${blob} is missing`));
  });
});

it('estimates the output in the blob store from a sample of a large table', async () => {
  newLedger();
  await sql(
    `INSERT INTO output_chunks (attempt, index, job, task, number, stream, bytes)
     SELECT 'a', index, 'j', 0, 1, repeat('x', 1900), 1000 FROM generate_series(1, 16000) AS index`,
  );
  const { blobStore, database: onDisk } = await storageUsage(database, 'database');
  expect(onDisk.outputBytes).toBeGreaterThan(30e6);
  expect(blobStore.outputBytes / 16e6).toBeCloseTo(1, 0.7);
});
