import { expect, it, vi } from 'vitest';
import { emptyCluster, evolve, restoreCluster } from '#domain/cluster';
import { liveStateOf, TestPlanner } from '#domain/testing';
import { systemClock } from '#runtime';
import { Snapshotter } from './snapshots.js';

/** A ledger whose snapshot has several chunks. */
function begin(storedHash: string) {
  const ledger = new TestPlanner();
  for (let node = 0; node < 4; node++) ledger.join(`node-${node}`, { cpu: 16 });
  for (let job = 0; job < 100; job++) ledger.submit({ command: ['x'.repeat(10_000)], cpu: 1, array: 2 });
  ledger.run();
  const { position } = ledger.cluster;
  const store = { read: async () => [{ position, hash: storedHash }], saveSnapshot: vi.fn() };
  const snapshotter = new Snapshotter({ store, host: { clock: systemClock } }, ledger.cluster, 0);
  return { ledger, store, position, saving: snapshotter.take({ position, hash: 'h' }) };
}

it('stores the state at its position, while decisions go on between the chunks', async () => {
  const { ledger, store, position, saving } = begin('h');
  const before = structuredClone(ledger.events);
  let turns = 0;
  for (; store.saveSnapshot.mock.calls.length === 0; turns++) {
    for (const attempt of [...ledger.cluster.attempts.keys()].slice(-5)) ledger.end(attempt);
    ledger.submit({ cpu: 1 });
    ledger.run(1000);
    await new Promise(setImmediate);
  }
  await saving;

  const [at, chunks] = store.saveSnapshot.mock.calls[0]!;
  expect(at).toEqual({ position, hash: 'h' });
  expect(turns).toBeGreaterThan(2);
  const replayed = emptyCluster();
  for (const event of before) evolve(replayed, event);
  expect(liveStateOf(restoreCluster(chunks))).toEqual(liveStateOf(replayed));
});

it('stores nothing if the database has meanwhile been restored to another history', async () => {
  const { store, saving } = begin('other');
  await saving;
  expect(store.saveSnapshot).not.toHaveBeenCalled();
});
