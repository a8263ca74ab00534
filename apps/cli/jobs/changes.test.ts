import { expect, it } from 'vitest';
import { createProgram } from '../program.js';
import { describeHold, describeRelease, describeUpdate } from './changes.js';

const job = (spec = {}, more = {}) => ({
  id: 'j',
  tasks: { running: 3, waiting: 1, failed: 2 },
  spec: { priority: 0, demand: { cpuMillis: 1000, memoryBytes: 0 }, timeoutMs: 60_000, ...spec },
  ...more,
});

it.each([
  [{}, 'j is unchanged: it has these values already.'],
  [{ timeoutMs: undefined }, 'j: timeout changed from 1m to none. The 3 running tasks have none either.'],
  [
    { timeoutMs: 30_000 },
    'j: timeout changed from 1m to 30s. The 3 running tasks have it too, each counted from its start. One that has run that long ends now.',
  ],
  [
    { maxRunning: 2 },
    'j: max-running changed from none to 2. The 3 running tasks go on, and no other starts until fewer than 2 run.',
  ],
  [
    { demand: { cpuMillis: 2000, memoryBytes: 2 ** 30 } },
    'j: resources changed from cpu=1 to cpu=2,memory=1Gi. The 3 running tasks keep what they have.',
  ],
])('tells an update of %j', (spec, told) => {
  expect(describeUpdate(job(), job(spec))).toBe(told);
});

it('claims a new timeout only for the tasks that it reaches', () => {
  expect(
    describeUpdate(job({}, { lost: 1 }), job({ timeoutMs: 90_000 }), { tasks: 1, nodes: ['old'] }),
  ).toMatch(
    / The running task has it too, .* 1 task is out of contact, and gets it only if its worker returns\.$/,
  );
});

it('tells a hold and a release, and when they change nothing', () => {
  const held = job({}, { held: true });
  expect([describeHold(job(), held), describeHold(held, held)]).toEqual([
    'j is held. 1 task will not start until "berth release j". The 3 running tasks go on.',
    'j was held already.',
  ]);
  expect([describeRelease(held, job({}, { blocked: 1 })), describeRelease(job(), job())]).toEqual([
    'j is released. 1 task still waits for other jobs.',
    'j was not held.',
  ]);
});

it.each([
  ['update j', /nothing to change/],
  ['update j --timeout soon', /^--timeout: /],
  ['update j --resource cpu=1', /^--resource cpu: /],
  ['signal j', /a job and a signal are needed/],
  ['signal j USR3', /^the signal: "USR3" is not a signal/],
  ['signal j USR1 -s HUP', /give one job/],
  ['signal j USR1 --task x', /^--task: /],
])('refuses "berth %s" before it connects', async (line, message) => {
  await expect(createProgram('0').parseAsync(line.split(' '), { from: 'user' })).rejects.toThrow(message);
});
