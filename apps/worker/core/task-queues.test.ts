import { afterEach, beforeEach, expect, it, vi } from 'vitest';
import { LIMITS } from '#contracts';
import { assigned, FakePorts } from './fake-ports.js';

let fake: FakePorts;
const pass = (ms = 0) => vi.advanceTimersByTimeAsync(ms);
const exit = (attempt: string, exitCode = 0) =>
  fake.processes.get(attempt)!.ended({ reason: 'EXITED', exitCode });
const started = () => fake.launches.map(({ attempt }) => attempt).join('');
const reports = () => fake.reports().map(({ kind, attempt }) => `${kind} ${attempt}`);
const holder = (attempt: string, more = {}) => assigned(attempt, { queue: 'q', ...more });
const queued = (attempt: string, more = {}) => holder(attempt, { queuedAhead: true, ...more });

beforeEach(() => {
  vi.useFakeTimers();
  fake = new FakePorts();
  fake.welcome(holder('a'), ...[...'bcde'].map((id) => queued(id)));
  fake.take();
});
afterEach(() => vi.useRealTimers());

it('starts each task when the one before it is gone, and reports their ends together', async () => {
  expect(started()).toBe('a');
  exit('a');
  await pass();
  exit('b');
  await pass();
  expect([started(), reports()]).toEqual(['abc', []]);
  await pass(100);
  expect(fake.take('reports')).toMatchObject([{ reports: [{ attempt: 'a' }, { attempt: 'b' }] }]);
});

it('reports at once when the queue has run out', async () => {
  for (const attempt of 'abcd') exit(attempt);
  await pass();
  expect([started(), reports()]).toEqual(['abcde', ['ended a', 'ended b', 'ended c', 'ended d']]);
});

it('runs as many at once as the ledger has given room, however far behind that is', () => {
  fake.change([holder('x')]);
  exit('a');
  exit('b');
  expect(started()).toBe('axbc');
  fake.change([holder('b')], ['a']);
  fake.change([holder('c')], ['b']);
  expect(started()).toBe('axbc');
  exit('x');
  expect(started()).toBe('axbcd');
});

it('takes the room of no other queue, and none that the ledger has freed', () => {
  fake.change([assigned('other', { queue: 'r' }), holder('x')]);
  exit('other');
  fake.change([], ['x']);
  exit('x');
  expect(started()).toBe('aotherx');
});

it('starts at once what comes after its room has fallen idle', () => {
  for (const attempt of 'abcde') exit(attempt);
  fake.change([queued('f'), queued('g')]);
  expect(started()).toBe('abcdef');
});

it('counts the room of a released attempt only once the ledger has passed it on', async () => {
  fake.processes.get('a')!.write(10);
  exit('a');
  await pass(50);
  expect(reports()).toEqual(['released a']);
  exit('b');
  expect(started()).toBe('ab');
  fake.change([holder('b')]);
  expect(started()).toBe('abc');
});

it('gives back what is recalled, and lets what has started run', async () => {
  exit('a');
  fake.change([...'bcdef'].map((id) => queued(id, { recalled: true })));
  exit('b');
  await pass();
  expect(started()).toBe('ab');
  expect(reports()).toEqual(['ended a', 'returned c', 'returned d', 'returned e', 'returned f', 'ended b']);
});

it.each([
  ['a failure', () => exit('a', 1)],
  ['a task that is not short', () => pass(LIMITS.queuedAheadMs)],
  ['a shutdown', () => fake.worker.drain('shutdown')],
  ['a cancel', () => fake.change([...'bcde'].map((id) => queued(id, { phase: 'stop' })))],
])('gives all back on %s', async (_, act) => {
  await act();
  await pass(1);
  expect(reports().filter((it) => it !== 'ended a')).toEqual([...'bcde'].map((id) => `returned ${id}`));
  expect([started(), fake.journal.entries().length]).toEqual(['a', 1]);
});

it('gives all back when the memory for the next has not come free', async () => {
  const resources = { cpuMillis: 1000, memoryBytes: 2 ** 29 };
  fake.change([holder('x', { queue: 'r', resources }), queued('y', { queue: 'r', resources })]);
  fake.freeBytes = 0;
  exit('x');
  await pass();
  expect(reports()).toEqual(['returned y', 'ended x']);
});

it('goes on with its queue after a restart, behind the task that it adopts', () => {
  fake = new FakePorts(fake.journal);
  fake.welcome(holder('a'), queued('b'), queued('c'));
  expect(started()).toBe('');
  exit('a');
  expect(started()).toBe('b');
});
