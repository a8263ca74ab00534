import { expect, it } from 'vitest';
import { describeShortfall } from './outcome.js';

const loss = { node: 'n', task: 0, number: 1, lostOutputBytes: 2, message: 'the disk is full' };

it.each([
  ['all of it', { outputBytes: 9 }, 9, 0, undefined],
  ['more, from an attempt that was lost', { outputBytes: 9 }, 12, 0, undefined],
  [
    'a gap',
    { outputBytes: 9 },
    6,
    3,
    expect.stringMatching(/by 3 bytes: some was cut at the cluster's limit/),
  ],
  ['a short end', { outputBytes: 9 }, 8, 0, expect.stringMatching(/by 1 byte: some never reached/)],
  [
    'what the node kept',
    { outputBytes: 9, lostOutputBytes: 2 },
    7,
    2,
    expect.stringMatching(/disk is full$/),
  ],
])('judges a run that received %s', (_, delivery, receivedBytes, missingBytes, expected) => {
  const firstLoss = delivery.lostOutputBytes && loss;
  expect(describeShortfall({ delivery }, { receivedBytes, missingBytes }, firstLoss)).toEqual(expected);
});
