import { expect, it } from 'vitest';
import { GENESIS, jobInput } from '#contracts';
import { chain } from '#runtime';
import { judge } from './verdict.js';

const { spec } = jobInput.parse({ command: ['true'] });
const resources = { cpuMillis: 1000, memoryBytes: 0 };
const run = { attempt: 'a1', job: 'j', task: 0, number: 1, node: 'a' };
const [start, exit] = [
  { kind: 'start', ...run },
  { kind: 'exit', ...run, exitCode: 0 },
];
const attempt = { ...run, project: 'default', resources };
const FACTS = [
  ['node.registered', { node: 'a', offer: { resources, labels: {}, maxTasks: 1 } }],
  ['job.submitted', { job: 'j', project: 'default', spec }, 'key'],
  ['attempt.placed', attempt],
  ['attempt.ended', { ...attempt, reason: 'EXITED', exitCode: 0, verdict: { outcome: 'SUCCEEDED' } }],
  [
    'job.ended',
    {
      job: 'j',
      state: 'SUCCEEDED',
      tasks: { total: 1, waiting: 0, running: 0, succeeded: 1, failed: 0, cancelled: 0 },
    },
  ],
] as const;

let cursor = GENESIS;
const ledger = FACTS.map(([type, data, key], index) => {
  const envelope = {
    position: index + 1,
    type,
    version: 1,
    time: new Date(0),
    actor: 'admin',
    cause: { key },
  };
  cursor = chain(cursor, JSON.stringify({ ...envelope, data }));
  return cursor;
});
const told = { name: 'job.submit', key: 'key', subject: 'j', position: 2, atMs: 10 };
const truth = {
  commands: [told],
  outcomes: new Map([['j', 'SUCCEEDED']]),
  restores: [],
  mayOverlap: [],
  lines: [start, exit],
};

it('finds nothing wrong when all agree', () => {
  expect(judge(truth, ledger)).toMatchObject({ problems: [], acknowledged: 1, runs: 1 });
});

it.each([
  [/is lost/, { commands: [{ ...told, key: 'other' }] }],
  [/is lost/, { commands: [{ ...told, subject: 'another-job' }] }],
  [/was refused, and acted/, { commands: [{ ...told, position: undefined }] }],
  [/ran twice/, { lines: [start, ...truth.lines] }],
  [/never placed/, { lines: [{ ...start, node: 'b' }, exit] }],
  [/never placed/, { lines: [{ ...start, attempt: 'a0' }, exit] }],
  [/after the ledger had ended it/, { lines: [start, { kind: 'ended', attempt: 'a1', position: 4 }, exit] }],
  [/exited with 0, and the task does not/, { lines: [start, { ...exit, exitCode: 3 }] }],
  [/was told that j is FAILED/, { outcomes: new Map([['j', 'FAILED']]) }],
])('finds %s', (problem, lie) => {
  expect(judge({ ...truth, ...lie }, ledger).problems.join('\n')).toMatch(problem);
});

it('excuses the loss of a command only if it was acknowledged after the backup', () => {
  const restored = (backupAtMs) =>
    judge({ ...truth, restores: [{ backupAtMs, replaced: ledger }] }, ledger.slice(0, 1));
  expect(restored(told.atMs - 1)).toMatchObject({ problems: [], lostToRestores: 1 });
  expect(restored(told.atMs + 1)).toMatchObject({
    problems: [expect.stringMatching(/is lost/)],
    lostToRestores: 0,
  });
});

it('excuses a second run only if the restore took the end of the first away', () => {
  const restores = [{ backupAtMs: 0, replaced: ledger }];
  const lines = [start, exit, { kind: 'restore' }, start];
  const keeping = (events) => judge({ ...truth, restores, lines }, ledger.slice(0, events));
  expect(keeping(3).rerunsAfterRestores).toBe(1);
  expect(keeping(3).problems.join()).not.toMatch(/ran twice/);
  expect(keeping(4).problems.join()).toMatch(/ran twice/);
});
