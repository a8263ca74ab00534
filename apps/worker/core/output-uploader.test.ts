import { afterEach, beforeEach, describe, expect, it, vi } from 'vitest';
import { BerthError, LIMITS } from '#contracts';
import { assigned, type FakeAppend, FakePorts } from './fake-ports.js';

const KIB = 2 ** 10;
const LARGE = LIMITS.blobBytes;

let fake: FakePorts;
beforeEach(() => {
  vi.useFakeTimers();
  fake = new FakePorts();
  fake.worker.offer.maxTasks = 2000;
  fake.welcome();
});
afterEach(() => vi.useRealTimers());

const pass = (ms = 0) => vi.advanceTimersByTimeAsync(ms);
const times = (count: number, size: number) => Array<number>(count).fill(size);
const named = ({ chunks }: FakeAppend) =>
  chunks.map(({ attempt, index, staged }) => `${attempt}${index}${staged ? ' staged' : ''}`);

function start(attempt: string) {
  fake.change([assigned(attempt)]);
  return fake.processes.get(attempt)!;
}

const startMany = (count: number) => Array.from({ length: count }, (_, index) => start(`t${index}-`));

/** Answers every call until there is none left, and gives them. */
async function serve(defers: (attempt: string) => boolean = () => false) {
  const served = { stages: [] as string[], appends: [] as FakeAppend[] };
  for (await pass(); fake.stages.length + fake.appends.length > 0; await pass()) {
    for (const { attempt, index, resolve } of fake.stages.splice(0)) {
      served.stages.push(`${attempt}${index}`);
      resolve({});
    }
    for (const append of fake.appends.splice(0)) {
      served.appends.push(append);
      append.resolve({ deferred: append.chunks.map(({ attempt }) => attempt).filter(defers) });
    }
  }
  return served;
}

describe('small chunks', () => {
  it('go at once, and those written meanwhile share one append', async () => {
    const [a, b, c] = [start('a'), start('b'), start('c')];
    for (const task of [a, b, c, a, c]) task.write(2);
    expect(fake.appends.map(named)).toEqual([['a0'], ['b0']]);
    fake.appends.shift()!.resolve({ deferred: [] });
    await pass();
    expect(fake.appends.map(named)).toEqual([['b0'], ['c0', 'c1', 'a1']]);
    expect([...fake.appends[1]!.body]).toEqual([0, 0, 1, 1, 1, 1]);
    expect([a.released, b.released]).toEqual([0, undefined]);
  });

  it.each([
    { size: 1, count: 200 },
    { size: 30 * KIB, count: 20 },
  ])('of $size bytes fill a packet and no more, each once and in order', async ({ size, count }) => {
    const tasks = startMany(12);
    for (const task of tasks) task.write(...times(count, size));
    const { appends, stages } = await serve();
    const fullness = appends.map(({ chunks, body }) =>
      Math.max(chunks.length / 1000, body.length / LIMITS.packetBodyBytes),
    );
    expect(Math.max(...fullness)).toBeGreaterThan(0.95);
    expect(Math.max(...fullness)).toBeLessThanOrEqual(1);
    const sent = appends.flatMap(({ chunks }) => chunks);
    for (const task of tasks.keys())
      expect(sent.filter(({ attempt }) => attempt === `t${task}-`).map(({ index }) => index)).toEqual([
        ...Array(count).keys(),
      ]);
    expect([stages, tasks.map(({ released }) => released)]).toEqual([[], times(12, count - 1)]);
  });
});

describe('large chunks', () => {
  it('are staged several at once, full ones together, also during an append, and appended in order', async () => {
    const staging = () => fake.stages.map(({ index, body }) => [index, body.length / LARGE]);
    start('a').write(LARGE, 5, LARGE, LARGE / 2, ...times(30, LARGE));
    expect([staging(), fake.appends]).toEqual([
      [
        [0, 1],
        [2, 1.5],
        [4, 3],
        [7, 3],
        [10, 1],
      ],
      [],
    ]);
    const [first, ...others] = fake.stages.splice(0);
    for (const { resolve } of others) resolve({});
    await pass();
    for (const { resolve } of fake.stages.splice(0)) resolve({});
    await pass();
    expect(fake.appends).toEqual([]);
    first!.resolve({});
    await pass();
    const [append] = fake.appends;
    expect(named(append!).slice(0, 3)).toEqual(['a0 staged', 'a1', 'a2 staged']);
    expect(append!.body.length).toBe(5);
    for (const { resolve } of fake.stages.splice(0)) resolve({});
    await pass();
    expect([fake.appends.length, fake.stages.length > 0]).toEqual([1, true]);
  });

  it('take a few megabytes of memory, however many attempts wait', () => {
    const tasks = startMany(40);
    for (const task of tasks) task.write(LARGE, LARGE);
    expect(80 - tasks.flatMap(({ unread }) => unread).length).toBe((4 * KIB * KIB) / LARGE);
  });

  it("do not hold back another task's line", () => {
    start('flood').write(...times(40, LARGE));
    start('quiet').write(5);
    expect(fake.appends.map(named)).toEqual([['quiet0']]);
  });
});

describe('a deferred attempt', () => {
  it('is tried again after 100 ms, with nothing staged twice or let go of', async () => {
    const a = start('a');
    a.write(5, LARGE, 5);
    expect((await serve(() => true)).stages.sort()).toEqual(['a0', 'a1', 'a2']);
    await pass(99);
    expect([fake.appends, a.released]).toEqual([[], undefined]);
    await pass(1);
    const { stages, appends } = await serve();
    expect([stages, appends.map(named)]).toEqual([[], [['a0 staged'], ['a1 staged', 'a2 staged']]]);
    expect(a.released).toBe(2);
  });

  it('starves nobody, however many there are', async () => {
    const lagging = startMany(100);
    for (const task of lagging) task.write(...times(4, 30 * KIB));
    const other = start('other');
    other.write(...times(30, LARGE), 5);
    await serve((attempt) => attempt !== 'other');
    expect([other.released, lagging.filter(({ released }) => released !== undefined)]).toEqual([30, []]);
    await pass(100);
    await serve();
    expect(lagging.map(({ released }) => released)).toEqual(times(100, 3));
  });
});

describe('a refusal', () => {
  const refusal = new BerthError('unknown-attempt', 'no such attempt');

  it.each([5, LARGE])('of %d bytes is tried again ever later, and loses nothing', async (size) => {
    const a = start('a');
    a.write(size);
    const calls = size === LARGE ? fake.stages : fake.appends;
    for (const pauseMs of [100, 200, 400, 800]) {
      calls.shift()!.reject(refusal);
      await pass(pauseMs - 1);
      expect(calls).toEqual([]);
      await pass(1);
    }
    expect([calls[0]!.body.length, a.released]).toEqual([size, undefined]);
    await serve();
    expect(a.released).toBe(0);
  });

  it('of a batch parts its attempts, so that the cause holds up no other', async () => {
    for (const attempt of ['a', 'b', 'c', 'd']) start(attempt).write(5);
    for (const { resolve } of fake.appends.splice(0)) resolve({ deferred: [] });
    await pass();
    expect(fake.appends.map(named)).toEqual([['c0', 'd0']]);
    fake.appends.shift()!.reject(refusal);
    await pass(100);
    expect(fake.appends.map(named)).toEqual([['c0'], ['d0']]);
  });
});

it('gives up the output of a removed attempt, and its part of the window', async () => {
  for (const attempt of ['a', 'b']) {
    const task = start(attempt);
    task.write(...times(10, LARGE));
    task.ended({ reason: 'EXITED', exitCode: 0 });
  }
  const c = start('c');
  c.write(5);
  expect(fake.appends).toEqual([]);
  fake.change([], ['a', 'b']);
  expect(fake.stages.splice(0).map(({ signal }) => signal!.aborted)).toEqual(Array(7).fill(true));
  await pass(10_000);
  expect([(await serve()).stages, c.released]).toEqual([[], 0]);
});
