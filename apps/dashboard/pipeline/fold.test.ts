import { expect, it } from 'vitest';
import { fold } from './fold.js';

it('folds a wide stage, but for the jobs that differ in state or in what follows them', () => {
  const shards = [...'abcdefg'];
  const jobs = [
    { id: 'split' },
    ...shards.map((id) => ({ id, dependencies: { after: ['split'] } })),
    { id: 'join', dependencies: { after: shards } },
    { id: 'alarm', dependencies: { afterFailed: ['g'] } },
  ];
  const boxes = fold(jobs, (id) => (id === 'a' ? undefined : id === 'c' ? 'RUNNING' : 'SUCCEEDED'));
  expect(boxes.map(({ members }) => members.join(''))).toEqual([
    'split',
    'a',
    'bdef',
    'c',
    'g',
    'join',
    'alarm',
  ]);
  expect(boxes.at(-2)!.dependencies).toEqual({ after: ['a', 'b', 'c', 'g'] });
});
