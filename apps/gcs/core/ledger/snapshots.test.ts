import { expect, it, onTestFinished, vi } from 'vitest';
import { GENESIS, ledgerFormat, type LedgerEntry } from '#contracts';
import { emptyCluster, evolve, restoreCluster } from '#domain/cluster';
import { liveStateOf } from '#domain/testing';
import { randomId, systemClock } from '#runtime';
import { Gcs } from '../gcs.js';
import { Snapshotter } from './snapshots.js';

const JOBS = 100;

it('stores the state at its position, while decisions go on between the chunks', async () => {
  const entries: LedgerEntry[] = [];
  const store = {
    acquire: async () => ({ ...GENESIS, epoch: 1 }),
    renew: async () => true,
    resign: async () => undefined,
    append: async (_, batch) => entries.push(...batch.entries) >= 0,
    read: async (after) => entries.slice(after),
    findSnapshot: async () => undefined,
    saveSnapshot: vi.fn(),
  };
  const gcs = new Gcs({
    host: { clock: systemClock, log: { info: vi.fn(), warn: vi.fn(), error: vi.fn() }, randomId },
    settings: { adminToken: 'admin', serviceToken: 'service', snapshotEvery: JOBS },
    store,
    history: { latest: async () => [], deleteSome: async () => false, lastKept: async () => undefined },
    stored: {},
    termBegan: () => ({ committed: () => undefined }),
  });
  gcs.start();
  onTestFinished(() => gcs.stop());
  const send = (name, input) => gcs.handle(name, { token: 'admin', input });
  await vi.waitUntil(async () => (await send('whoami', {})).ok, 60_000);

  const large = { command: ['x'.repeat(20_000)], array: 4 };
  const replies = await Promise.all(Array.from({ length: JOBS }, () => send('job.submit', large)));
  const jobs = replies.map(({ result }) => result.job);
  let changes = 0;
  for (; store.saveSnapshot.mock.calls.length === 0; changes++)
    await Promise.all([send('job.cancel', { job: jobs.pop() }), send('job.hold', { job: jobs.at(-10) })]);

  const [{ position, hash }, chunks] = store.saveSnapshot.mock.calls[0]!;
  expect(changes).toBeGreaterThan(2);
  expect(hash).toBe(entries[position - 1]!.hash);
  const replayed = emptyCluster();
  for (const entry of entries.slice(0, position)) evolve(replayed, ledgerFormat.decode(entry));
  expect(replayed.jobs.size).toBe(JOBS);
  expect(liveStateOf(restoreCluster(chunks))).toEqual(liveStateOf(replayed));
});

it('stores nothing if the database has meanwhile been restored to another history', async () => {
  const store = { read: async () => [{ position: 1, hash: 'other' }], saveSnapshot: vi.fn() };
  const snapshotter = new Snapshotter({ store, host: { clock: systemClock } }, emptyCluster(), 0);
  await snapshotter.take({ position: 1, hash: 'lost' });
  expect(store.saveSnapshot).not.toHaveBeenCalled();
});
