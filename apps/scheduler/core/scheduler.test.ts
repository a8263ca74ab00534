import { BerthError, GENESIS, type LineRow, type Proposal } from '#contracts';
import { snapshotOf } from '#domain/cluster';
import type { Allocation, StopCause } from '#domain/devices/allocator';
import { SUBSET_SUM_CLAIM, SUBSET_SUM_CLASS, subsetSumSlice } from '#domain/devices/allocator/testing';
import { Planner } from '#domain/scheduling';
import { TestLedger } from '#domain/testing';
import { type GcsLink, type LedgerListener, randomId, systemClock } from '#runtime';
import { afterEach, beforeEach, describe, expect, it, vi } from 'vitest';
import { Scheduler, type SchedulerSettings } from './index.js';

let ledger: TestLedger;
let listeners: LedgerListener[];
let batches: Proposal[][];
/** Searches that run until they are stopped, or the test answers them. */
let searches: { node: string; cause?: StopCause; resolve(allocation: Allocation): void }[];
let durations: string[];
let decide: (proposals: Proposal[]) => ReturnType<TestLedger['proposeAll']>;

beforeEach(() => {
  ledger = new TestLedger();
  [listeners, batches, searches, durations] = [[], [], [], []];
  decide = (proposals) => ledger.proposeAll(proposals);
  vi.useFakeTimers({ now: ledger.nowMs });
});
afterEach(() => void vi.useRealTimers());

function deliver() {
  const events = ledger.unread.splice(0);
  if (events.length > 0) for (const listener of listeners) listener.apply(events);
}

async function pass(durationMs = 10) {
  deliver();
  await vi.advanceTimersByTimeAsync(durationMs);
  ledger.nowMs = Date.now();
}

function start(settings: SchedulerSettings = {}) {
  const call = async (_: string, { proposals }: { proposals: Proposal[] }) => {
    batches.push(proposals);
    await new Promise((resolve) => setTimeout(resolve, 1));
    return { result: { refused: decide(proposals) }, position: ledger.cluster.position };
  };
  const scheduler = new Scheduler({
    host: { clock: systemClock, randomId, log: { info: vi.fn(), warn: vi.fn(), error: vi.fn() } },
    settings,
    gcs: { call } as GcsLink,
    follow(listener) {
      deliver();
      listeners.push(listener);
      listener.reset(snapshotOf(ledger.cluster));
      return {
        cursor: GENESIS,
        contact: undefined,
        reach: async (position) => (position > 0 ? deliver() : undefined),
      };
    },
    search(problem) {
      const search: (typeof searches)[number] = {
        node: problem.devices[0]!.device.pool,
        resolve: () => undefined,
      };
      searches.push(search);
      return {
        result: new Promise((resolve) => (search.resolve = resolve)),
        stop: (cause) =>
          search.resolve({ verdict: 'stopped', cause: (search.cause ??= cause), reason: cause }),
      };
    },
    durations: {
      node: (ms, outcome) => durations.push(`${outcome} ${ms}`),
      overall: (ms) => durations.push(`overall ${ms}`),
    },
  });
  scheduler.start();
  return scheduler;
}

describe('the scheduler', () => {
  it('proposes a lone job without delay, and then does nothing', async () => {
    ledger.join('a');
    const scheduler = start();
    await pass();
    ledger.submit();
    ledger.submit({ cpu: 64 });
    await pass(0);
    expect(batches).toHaveLength(1);
    await pass(40_000);
    const { plans } = scheduler.totals;
    await pass(50_000);
    expect(scheduler.totals).toEqual({
      plans: expect.toSatisfy((now) => now <= plans + 1),
      accepted: 1,
    });
    expect(scheduler.refusals.size).toBe(0);
  });

  it.each([true, false])(
    'places each task once after a call that timed out (decided: %s)',
    async (decided) => {
      ledger.join('a');
      const job = ledger.submit({ array: 3 });
      decide = (proposals) => {
        decide = (again) => ledger.proposeAll(again);
        if (decided) ledger.proposeAll(proposals);
        throw new BerthError('unavailable', 'no answer');
      };
      start();
      await pass(1000);
      expect(ledger.attemptsOf(job).map(({ placed }) => placed.task)).toEqual([0, 1, 2]);
      expect(batches).toHaveLength(2);
    },
  );

  it('goes on from a reset that comes while a batch is in flight', async () => {
    ledger.join('a');
    ledger.submit();
    start();
    await pass(0);
    ledger = new TestLedger();
    ledger.join('b');
    const job = ledger.submit({ array: 2 });
    ledger.unread.length = 0;
    listeners[0]!.reset(snapshotOf(ledger.cluster));
    await pass(100);
    expect(ledger.nodesOf(job)).toEqual(['b', 'b']);
  });

  it('shares the work with a second scheduler', async () => {
    for (let at = 0; at < 3; at++) ledger.join(`n${at}`, { cpu: 700 });
    const job = ledger.submit({ array: 3000 });
    start();
    start();
    await pass(2000);
    expect(ledger.nodesOf(job)).toHaveLength(2100);
    expect(batches.length).toBeLessThan(8);
  });

  it('backs off from work that is refused, and places what waits behind it', async () => {
    ledger.join('a', { cpu: 1 });
    const [cursed, next] = [ledger.submit(), ledger.submit()];
    decide = (proposals) =>
      'job' in proposals[0]! && proposals[0].job === cursed
        ? [{ index: 0, code: 'no' }]
        : ledger.proposeAll(proposals);
    start();
    await pass(1000);
    expect(ledger.nodesOf(next)).toEqual(['a']);
    ledger.finish(next);
    await pass(60_000);
    expect(batches.length).toBeLessThan(30);
  });
});

it('leaves out the line and the start while such answers take too much of its time', async () => {
  ledger.join('a', { cpu: 1 });
  const [, job = ''] = [ledger.submit(), ledger.submit()];
  const scheduler = start();
  await pass();
  const why = (brief?: boolean) => scheduler.explain({ kind: 'job', name: job, position: 0, brief });
  const slow = vi.spyOn(systemClock, 'elapsedMs').mockReturnValueOnce(performance.now() - 1500);
  const first = why();
  await pass(1);
  expect((await first).line?.place).toBe(1);
  slow.mockRestore();
  expect(await why()).toMatchObject({ prospect: 'wait', start: { because: 'busy' } });
  expect((await why(true)).start).toBeUndefined();
  await pass(5000);
  expect((await why()).line?.place).toBe(1);
});

it('places work between the slices of an answer', async () => {
  ledger.join('a', { cpu: 2 });
  const [, job = ''] = [ledger.submit(), ledger.submit({ cpu: 2 })];
  const scheduler = start();
  await pass();
  let elapsedMs = performance.now();
  const slow = vi.spyOn(systemClock, 'elapsedMs').mockImplementation(() => (elapsedMs += 5));
  const batchesByThen = scheduler.explain({ kind: 'job', name: job, position: 0 }).then(() => batches.length);
  await vi.advanceTimersToNextTimerAsync();
  ledger.submit();
  await pass(100);
  slow.mockRestore();
  expect(await batchesByThen).toBe(2);
});

describe('the line', () => {
  async function fullNode(waiting: number) {
    ledger.join('a', { cpu: 1 });
    const [, ...jobs] = Array.from({ length: waiting + 1 }, (_, at) =>
      ledger.submit({ timeout: '1h', project: `p${at % 3}` }),
    );
    const scheduler = start();
    await pass();
    const why = (name: string) => scheduler.explain({ kind: 'job', name, position: 0 });
    return { jobs, why, line: () => scheduler.line({ limit: 100, position: 0 }) };
  }

  it('gives each job the place and start that `why` does', async () => {
    const { jobs, why, line } = await fullNode(9);
    const { rows } = await line();
    expect(rows.map(({ job }) => job).sort()).toEqual(jobs.toSorted());
    for (const [at, row] of rows.entries()) {
      const { line, start, summary } = await why(row.job!);
      expect(row).toMatchObject({ place: at + 1, start: { ...start, atMs: expect.any(Number) }, summary });
      expect(row).toMatchObject({ place: line?.place, start });
    }
  });

  it('takes a bounded part of the time from a crowd, leaves some to `why`, and comes to every row', async () => {
    const { jobs, why, line } = await fullNode(20);
    // Each look at the clock takes five milliseconds, as if the cluster were large.
    let looks = 0;
    const slow = vi.spyOn(systemClock, 'elapsedMs').mockImplementation(() => performance.now() + 5 * ++looks);
    const explain = vi.spyOn(Planner.prototype, 'explain');
    const ask = async <T>(answer: Promise<T>) => (await pass(1000), answer);
    const isBusy = ({ start }: LineRow) => start?.kind === 'unknown';
    const crowd = await ask(Promise.all(Array.from({ length: 3 }, line)));
    expect(crowd[0]!.rows.some(isBusy)).toBe(true);
    expect(explain.mock.calls.length).toBeLessThan(20);
    expect((await ask(why(jobs[0]!))).line).toBeDefined();
    let rounds = 0;
    while ((await ask(line())).rows.some(isBusy)) expect(++rounds).toBeLessThan(50);
    slow.mockRestore();
    explain.mockRestore();
  });
});

describe('the filter timeout', () => {
  function subsetSum(nodes: string[], settings?: SchedulerSettings) {
    for (const node of nodes) ledger.join(node);
    ledger.apply(SUBSET_SUM_CLASS, ...nodes.map((node) => subsetSumSlice(node, 'explosive')));
    const job = ledger.submit({ claims: [SUBSET_SUM_CLAIM] });
    const scheduler = start(settings);
    return { job, why: () => scheduler.explain({ kind: 'job', name: job, position: 0 }) };
  }

  it('leaves a job waiting when every node times out, and tries again with backoff', async () => {
    const { why } = subsetSum(['a', 'b']);
    await pass(9999);
    expect(await why()).toMatchObject({
      summary: 'both nodes are being searched for devices',
      timedOut: false,
    });
    await pass(2);
    expect(await why()).toMatchObject({
      prospect: 'wait',
      summary: 'both nodes timed out trying to allocate devices',
      timedOut: true,
    });
    expect(durations).toEqual(['timed-out 10000', 'timed-out 10000', 'overall 20000']);
    const counts = [];
    for (let tens = 0; tens < 5; tens++) counts.push((await pass(10_000), searches.length));
    expect(counts).toEqual([4, 4, 4, 6, 6]);
  });

  it('places the job on a node that works, and stops the other searches', async () => {
    const { job } = subsetSum(['a', 'b']);
    await pass();
    ledger.join('c');
    ledger.apply(subsetSumSlice('c', 'easy'));
    await pass();
    expect(ledger.nodesOf(job)).toEqual(['c']);
    expect(searches.map(({ cause }) => cause)).toEqual(['enough-nodes', 'enough-nodes']);
  });

  it('finds the one easy node behind many hard ones', async () => {
    for (let at = 0; at < 20; at++) ledger.join(`n${at}`, { cpu: 2 });
    ledger.join('easy');
    ledger.apply(
      subsetSumSlice('easy', 'easy'),
      ...Array.from({ length: 20 }, (_, at) => subsetSumSlice(`n${at}`, 'explosive')),
    );
    const { job } = subsetSum([]);
    await pass(100);
    expect(ledger.nodesOf(job)).toEqual(['easy']);
  });

  it('lets the job through at once when a slice changes', async () => {
    const { job } = subsetSum(['a']);
    await pass(10_010);
    ledger.apply(subsetSumSlice('a', 'easy', 1));
    await pass();
    expect(ledger.nodesOf(job)).toEqual(['a']);
  });

  it('does not stop a search when it is 0, until the job is cancelled', async () => {
    const { job } = subsetSum(['a'], { filterTimeoutMs: 0 });
    await pass(3_600_000);
    expect(searches.map(({ cause }) => cause)).toEqual([undefined]);
    ledger.cancel(job);
    await pass();
    expect(searches[0]!.cause).toBe('cancelled');
  });

  it('does not make a plain job wait for a search', async () => {
    subsetSum(['a']);
    await pass();
    const plain = ledger.submit();
    await pass();
    expect([ledger.nodesOf(plain), searches[0]!.cause]).toEqual([['a'], undefined]);
  });

  it('bounds the searches of a job across nodes, and comes to every node in the end', async () => {
    subsetSum([...'abcdefgh']);
    await pass(29_000);
    expect(searches).toHaveLength(4);
    await pass(30_000);
    expect(
      searches
        .map(({ node }) => node)
        .sort()
        .join(''),
    ).toBe('abcdefgh');
  });

  it('shows what a long search found to be wrong', async () => {
    const { why } = subsetSum(['a']);
    await pass();
    searches[0]!.resolve({ verdict: 'unschedulable', reason: 'no pieces add up' });
    await pass(600_000);
    expect([(await why()).details, searches.length]).toEqual([['no pieces add up'], 1]);
  });
});
