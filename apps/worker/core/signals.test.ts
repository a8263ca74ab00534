import { afterEach, beforeEach, expect, it, vi } from 'vitest';
import { assigned, FakePorts } from './fake-ports.js';

let fake: FakePorts;
beforeEach(() => {
  vi.useFakeTimers();
  fake = new FakePorts();
});
afterEach(() => vi.useRealTimers());

it('passes on each change of a timeout, and after a restart even one that its journal has', () => {
  fake.welcome(assigned('a', { timeoutMs: 5000 }));
  for (const timeoutMs of [5000, undefined, 9000, 9000]) fake.change([assigned('a', { timeoutMs })]);
  expect(fake.processes.get('a').timeouts).toEqual([undefined, 9000]);
  expect(fake.journal.entries()).toMatchObject([{ timeoutMs: 9000 }]);

  const next = new FakePorts(fake.journal);
  next.welcome(assigned('a', { timeoutMs: 9000 }));
  expect(next.processes.get('a').timeouts).toEqual([9000]);
});

it('passes on new signals in order, also to a task that is being stopped', () => {
  const signals = (['USR1', 'HUP', 'USR1'] as const).map((signal, id) => ({ id: String(id), signal }));
  fake.welcome(assigned('a'));
  fake.change([assigned('a', { signals: signals.slice(0, 1) })]);
  fake.change([assigned('a', { signals, phase: 'stop', termInMs: 400 })]);
  const nowMs = performance.now();
  expect(fake.processes.get('a')).toMatchObject({
    signals: ['USR1', 'HUP', 'USR1'],
    stops: [{ termAtMs: nowMs + 400, killAtMs: nowMs + 1000 }],
  });
});

it.each([
  [600, 500, 590],
  [60, 0, 50],
  [8, 0, 4],
])('warns of its own drain of %i s at %i s, before SIGTERM at %i s', (deadline, warn, term) => {
  fake.welcome(assigned('a', { graceMs: 10_000, warning: { signal: 'USR1', beforeMs: 90_000 } }));
  const next = new FakePorts(fake.journal);
  next.worker.drain('shutdown', deadline * 1000);
  const at = (seconds: number): number => performance.now() + seconds * 1000;
  expect(next.processes.get('a').stops).toEqual([
    { warnAtMs: at(warn), termAtMs: at(term), killAtMs: at(deadline) },
  ]);
});
