import { expect, it, onTestFinished } from 'vitest';
import { BerthError } from '#contracts';
import { report } from './errors.js';
import { divertNotes } from './print.js';

it.each([
  ['unknown field "toolchain"', true],
  ['no query is named "cluster.storage"', true],
  ['Cannot POST /v1/bytes/output.read', true],
  ['job.yaml:4: unknown field "memroy"', false],
])('after %j, suggests an upgrade: %s', (message, suggests) => {
  const notes: string[] = [];
  const { exitCode } = process;
  divertNotes((text) => notes.push(text));
  onTestFinished(() => {
    divertNotes(undefined);
    process.exitCode = exitCode;
  });

  report(new BerthError('invalid', message));

  expect(notes.join().includes('may run an earlier release')).toBe(suggests);
});
