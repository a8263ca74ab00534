import { expect, it } from 'vitest';
import { releaseJob } from '#domain/cluster';
import { TestLedger } from '#domain/testing';
import { systemClock } from '#runtime';
import { Census } from './census.js';

const HOUR_MS = 3_600_000;

function setUp() {
  const ledger = new TestLedger();
  ledger.join('a');
  const now = () => ledger.nowMs;
  const census = new Census(ledger.cluster, { ...systemClock, now, elapsedMs: now });
  const hourLater = async () => {
    ledger.wait(HOUR_MS);
    const { queued, longestWaitMs } = await census.counts();
    return { queued, waitedHours: longestWaitMs / HOUR_MS };
  };
  return { ledger, census, hourLater };
}

it('tells the dead nodes that were drained from those that were not', async () => {
  const { ledger, census } = setUp();
  for (const node of ['b', 'c', 'd', 'e']) ledger.join(node);
  for (const node of ['b', 'c']) ledger.drain(node);
  for (const node of ['c', 'd', 'e']) ledger.cutOff(node);
  expect((await census.counts()).nodes).toEqual({
    alive: { drained: 1, undrained: 1 },
    dead: { drained: 1, undrained: 2 },
  });
});

it('counts a wait from the submission, until a task of the job runs', async () => {
  const { ledger, hourLater } = setUp();
  const job = ledger.submit({ array: 3 });
  expect(await hourLater()).toEqual({ queued: 3, waitedHours: 1 });
  expect(await hourLater()).toEqual({ queued: 3, waitedHours: 2 });
  const [attempt] = ledger.start(job, 'a');
  expect(await hourLater()).toEqual({ queued: 2, waitedHours: 0 });
  ledger.end(attempt!);
  expect(await hourLater()).toEqual({ queued: 2, waitedHours: 0 });
  expect(await hourLater()).toEqual({ queued: 2, waitedHours: 1 });
});

it('does not count the time for which a job was held or blocked', async () => {
  const { ledger, hourLater } = setUp();
  const parent = ledger.submit({ hold: true });
  ledger.submit({ after: [parent], gang: 2 });
  expect(await hourLater()).toEqual({ queued: 0, waitedHours: 0 });
  ledger.decide(() => releaseJob(ledger.job(parent)));
  expect(await hourLater()).toEqual({ queued: 1, waitedHours: 0 });
  ledger.end(ledger.start(parent, 'a')[0]!);
  expect(await hourLater()).toEqual({ queued: 2, waitedHours: 0 });
});

it("counts a group's bundles, and its repair from the loss", async () => {
  const { ledger, hourLater } = setUp();
  ledger.createGroup({ name: 'g', bundles: [{ cpu: 1 }, { cpu: 1 }] });
  expect(await hourLater()).toEqual({ queued: 2, waitedHours: 1 });
  ledger.placeGroup('g', 'a', 'a');
  expect(await hourLater()).toEqual({ queued: 0, waitedHours: 0 });
  ledger.cutOff('a');
  expect(await hourLater()).toEqual({ queued: 2, waitedHours: 0 });
});

it('counts once for scrapes that come close together', async () => {
  const { census } = setUp();
  expect(await census.counts()).toBe(await census.counts());
});
