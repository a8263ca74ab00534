import { afterEach, beforeEach, describe, expect, it, vi } from 'vitest';
import { KEEPALIVE_MS } from '#contracts';
import { assigned, FakePorts } from './fake-ports.js';
import { MemoryJournal } from './memory-journal.js';

let fake: FakePorts;
/** When the first hello was sent. */
let zeroMs: number;
beforeEach(() => {
  vi.useFakeTimers();
  fake = new FakePorts();
  zeroMs = performance.now();
  fake.welcome();
  fake.take();
});
afterEach(() => vi.useRealTimers());

const pass = (ms = 0) => vi.advanceTimersByTimeAsync(ms);
const leased = (attempt: string, leaseMs = 8000) => assigned(attempt, { leaseMs });
const leaseEnds = (attempt: string) => fake.processes.get(attempt)!.leaseEnds.map((atMs) => atMs - zeroMs);
const confirm = (atMs: number) => fake.say({ type: 'heard', confirmedAtMs: zeroMs + atMs });
const welcome = { type: 'welcome', connection: 'd', position: 9 } as const;

describe('a lease', () => {
  it('runs from the time that is confirmed, however late the answer comes', async () => {
    fake.change([leased('a'), assigned('overlaps')]);
    await pass(3000);
    fake.say({ type: 'heard' });
    for (const atMs of [2000, 1000, 2100, 1e9]) confirm(atMs);
    expect([leaseEnds('a'), leaseEnds('overlaps')]).toEqual([[8000, 10_000, 11_000], []]);
  });

  it('is renewed by a welcome as of its hello, but not if the welcome leaves its attempt out', async () => {
    fake.change(['kept', 'paged', 'dropped'].map((id) => leased(id)));
    await pass(1000);
    fake.socket!.opened();
    await pass(2000);
    fake.say({ ...welcome, attempts: [leased('kept')], later: ['paged'] });
    confirm(3000);
    expect(['kept', 'paged', 'dropped'].map(leaseEnds)).toEqual([
      [8000, 9000, 11_000],
      [8000, 9000, 11_000],
      [8000],
    ]);
    expect([...fake.processes.values()].map(({ stops }) => stops.length)).toEqual([0, 0, 1]);
  });

  it('is renewed by no purge, and by a restarted worker only once it is welcomed', async () => {
    fake.change([leased('a'), leased('b')]);
    vi.clearAllTimers();
    await pass(1000);
    fake = new FakePorts(fake.journal);
    fake.socket!.opened();
    confirm(1000);
    fake.say({ type: 'purge', attempts: ['b'] });
    expect([leaseEnds('a'), leaseEnds('b')]).toEqual([[], []]);
    await pass(1000);
    fake.processes.get('b')!.ended({ reason: 'STOPPED' });
    fake.say({ ...welcome, attempts: [], later: ['a'] });
    expect(leaseEnds('a')).toEqual([10_000]);
  });

  it('that is about to lapse is renewed before its task starts, and a long one costs no round trip', async () => {
    await pass(1600);
    fake.change([leased('short', 2000), leased('long', 120_000)]);
    await pass();
    expect([...fake.processes.keys()]).toEqual(['long']);
    expect(fake.reports()).toEqual([{ kind: 'admitted', attempt: 'short' }]);
    expect(fake.take('view')).toMatchObject([{ sentAtMs: zeroMs + 1600 }]);
    confirm(1600);
    expect(leaseEnds('short')).toEqual([3600]);
  });

  it('that is short brings four views in its time, for as long as it is held', async () => {
    const viewsIn = async (ms: number) => {
      fake.take();
      for (let passedMs = 0; passedMs < ms; passedMs += 500) {
        await pass(500);
        fake.say({ type: 'heard' });
      }
      return fake.take('view').length;
    };
    fake.change([leased('a', 2000)]);
    await pass(200);
    expect(await viewsIn(4000)).toBe(8);
    fake.processes.get('a')!.ended({ reason: 'EXITED', exitCode: 0 });
    await viewsIn(1000);
    expect(await viewsIn(2 * KEEPALIVE_MS)).toBe(2);
  });

  it('that is short makes the worker leave a silent gateway while there is time for another', async () => {
    fake.change([leased('a', 12_000)]);
    await pass(9050);
    expect(fake.dials).toHaveLength(2);
  });
});

it('tells after a reboot which attempts were seen to end, and which were only lost', () => {
  const journal = Object.assign(new MemoryJournal('journal'), { fromAnotherBoot: true });
  for (const [attempt, reason] of [
    ['done', 'EXITED'],
    ['missed', 'LOST'],
  ] as const)
    journal.put({
      attempt,
      memoryBytes: 0,
      graceMs: 0,
      startedAtMs: 0,
      ended: { kind: 'ended', attempt, reason },
    });
  const rebooted = new FakePorts(journal);
  rebooted.socket?.opened();
  expect(rebooted.take('hello')).toMatchObject([{ finished: ['done', 'missed'], completed: ['done'] }]);
});
