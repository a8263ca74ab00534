import { expect, it } from 'vitest';
import { liveStateOf, TestLedger } from '../../testing/index.js';
import { openTunnel } from '../index.js';

function submitted(request = {}) {
  const ledger = new TestLedger();
  ledger.join('a');
  const job = ledger.submit(request);
  const open = (tunnel) =>
    ledger.decide((context) => openTunnel(context, ledger.cluster.jobs.get(job), tunnel));
  return { ledger, job, open };
}

it('records who opened what, under a fresh id, and changes nothing', () => {
  const { ledger, job, open } = submitted({ array: 2 });
  const [, [attempt]] = [ledger.start(job, 'a'), ledger.start(job, 'a')];
  const before = liveStateOf({ ...ledger.cluster, position: 0 });
  ledger.actor = 'ada';
  const [first, second] = [1, 2].map(() => open({ task: 1, kind: 'forward', port: 8888 }));
  expect(second).toEqual({ tunnel: expect.any(String), attempt, node: 'a' });
  expect(second.tunnel).not.toBe(first.tunnel);
  expect(ledger.events.at(-1)).toMatchObject({
    actor: 'ada',
    data: { ...second, job, kind: 'forward', port: 8888 },
  });
  expect(liveStateOf({ ...ledger.cluster, position: 0 })).toEqual(before);
});

it.each([
  [{ pty: { columns: 80, rows: 24 } }, 'terminal'],
  [{ port: true }, 'forward'],
])('opens to a job with %j a tunnel of the kind %s', (request, kind) => {
  const { ledger, job, open } = submitted(request);
  ledger.start(job, 'a');
  expect(ledger.after(() => open({ kind }))).toEqual(['tunnel.opened']);
});

it.each([
  [{ array: 2 }, { kind: 'exec' }, /^task: is required.* tasks 0-1/],
  [{}, { kind: 'exec', task: 1 }, /^task: .* only task 0/],
  [{}, { kind: 'terminal' }, /^kind: .* without --pty/],
  [{}, { kind: 'forward' }, /^port: is required/],
  [{}, { kind: 'exec', port: 80 }, /^port: applies only/],
])('refuses for a job with %j the tunnel %j', (request, tunnel, message) => {
  const { ledger, open } = submitted(request);
  expect(ledger.rejection(() => open(tunnel))).toBe('invalid');
  expect(() => open(tunnel)).toThrow(message);
});

it.each([
  ['is waiting to be placed', () => undefined],
  ['has not started yet on a', (ledger, job) => ledger.place(job, 'a')],
  ['has no processes left', (ledger, job) => ledger.release(ledger.start(job, 'a')[0])],
  ['its node a is dead', (ledger, job) => (ledger.start(job, 'a'), ledger.cutOff('a'))],
  ['has ended', (ledger, job) => ledger.end(ledger.start(job, 'a')[0])],
])('says "%s" of a task that does not run', (message, arrange) => {
  const { ledger, job, open } = submitted({ array: 2 });
  arrange(ledger, job);
  expect(ledger.rejection(() => open({ task: 0, kind: 'exec' }))).toBe('not-running');
  expect(() => open({ task: 0, kind: 'exec' })).toThrow(message);
});
