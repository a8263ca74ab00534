import { expect, it } from 'vitest';
import { BerthError } from '#contracts';
import { JobFollower } from './follow-jobs.js';

type Step = (states: Record<string, string>) => [type: string, job: string][];

/** Follows jobs on a server whose ledger takes one step for each page that is asked of it. */
async function follow(states: Record<string, string>, ...steps: Step[]) {
  const asked: string[] = [];
  const cursor = { position: 1, hash: '' };
  const query = async (name, { jobs, waitMs }) => {
    asked.push(name);
    // A page may end before the jobs do.
    if (name === 'job.describe') return { jobs: jobs.slice(0, 500).map((id) => ({ id, state: states[id] })) };
    const entries = (waitMs ? steps.shift()(states) : []).map(([type, job]) => ({
      position: 1,
      text: JSON.stringify({ position: 1, type, version: 1, time: '', cause: {}, data: { job } }),
    }));
    return { entries, next: cursor, head: { position: 2 } };
  };
  const told: string[] = [];
  for await (const { type, id } of new JobFollower({ query }, Object.keys(states), {}).changes())
    told.push(`${id} ${type}`);
  return { told, asked };
}

const ending =
  (...ids: string[]): Step =>
  (states) =>
    ids.map((id) => {
      states[id] = 'SUCCEEDED';
      return ['job.ended', id];
    });

it('tells each start and end once, in order, and nothing of other jobs', async () => {
  const { told } = await follow(
    { early: 'FAILED', a: 'RUNNING', b: 'PENDING' },
    (states) => [
      ['job.ended', 'early'],
      ['attempt.started', 'a'],
      ['attempt.started', 'other'],
      ...ending('a')(states),
      ['attempt.started', 'b'],
      ['attempt.started', 'b'],
    ],
    ending('b'),
  );
  expect(told).toEqual(['early ended', 'a started', 'a ended', 'b started', 'b ended']);
});

it('looks at the jobs again when the ledger was restored', async () => {
  const restore: Step = (states) => {
    states.a = 'FAILED';
    throw new BerthError('diverged', 'restored');
  };
  const { told } = await follow({ a: 'PENDING', b: 'PENDING' }, restore, ending('b'));
  expect(told).toEqual(['a ended', 'b ended']);
});

it('makes no request for each job', async () => {
  const ids = Array.from({ length: 10_000 }, (_, at) => `j${at}`);
  const { told, asked } = await follow(Object.fromEntries(ids.map((id) => [id, 'PENDING'])), ending(...ids));
  expect(told).toEqual(ids.map((id) => `${id} ended`));
  expect(asked).toHaveLength(42);
});
