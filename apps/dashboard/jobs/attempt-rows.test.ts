import { expect, it } from 'vitest';
import type { Result } from '#contracts';
import { attemptRowsOf } from './attempt-rows.js';

const placed = { task: 0, node: 'gpu-7', placedAtMs: 0, startedAtMs: 1 };

it.each([
  [
    'live',
    { lapsesAtMs: 2000 },
    'LOST',
    /gpu-7 is unheard, so the task is paused when its lease lapses, by /,
  ],
  ['live', { lapsesAtMs: 1000 }, 'PAUSED', /paused, since gpu-7 has been unheard.* goes on if/],
  ['live', { lapsesAtMs: 1000, stopping: 'CANCELLED' }, 'PAUSED', /is stopped if/],
  ['live', { lapsesAtMs: 1000, released: true }, 'LOST', /^It is over/],
  ['ended', { reason: 'NODE_LOST', evidence: 'lease-lapsed' }, 'NODE_LOST', /had paused the task by then/],
  [
    'ended',
    { reason: 'EXITED', exitCode: 0, pausedMs: 90_000 },
    'SUCCEEDED',
    /paused for 1m30s, since its node/,
  ],
])('says why an attempt that is %s with %j is paused, or is not', (list, fields, state, note) => {
  const page = { live: [], ended: [], [list]: [{ ...placed, ...fields }] } as Result<'job.attempts'>;
  expect(attemptRowsOf(page, 1500)).toMatchObject([{ state, note: expect.stringMatching(note) }]);
});
