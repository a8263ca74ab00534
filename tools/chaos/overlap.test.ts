import { expect, it } from 'vitest';
import { judgeOverlap } from './overlap.js';

/** Three attempts of one task. `c` has the number that a restore gave out again. */
const NUMBERS = { a: 1, b: 2, c: 2 };
const END_POSITION = 9;

/** `A` is the start of attempt a, `a` a later line of it, `-a` its end in the ledger, and `|` a restore. */
function lineOf(word: string) {
  if (word === '|') return { kind: 'restore' };
  if (word.startsWith('-')) return { kind: 'ended', attempt: word.slice(1), position: END_POSITION };
  const attempt = word.toLowerCase();
  const kind = attempt === word ? 'alive' : 'start';
  return { kind, attempt, job: 'j', task: 0, number: NUMBERS[attempt], node: attempt };
}

const event = (verb: string, attempt: string, position = END_POSITION) => ({
  type: `attempt.${verb}`,
  position,
  data: { attempt },
});

function problemsOf(record: string, terms = {}): string[] {
  const defaults = { mayOverlap: new Set(), atMostOnce: new Set(), taken: [] };
  return [...judgeOverlap(record.split(' ').map(lineOf), { ...defaults, ...terms }).problems];
}

const overlapping = { mayOverlap: new Set(['j']) };
const once = { atMostOnce: new Set(['j']) };
const taking = (...events) => ({ taken: [events] });

it.each([
  ['one attempt after another', 'A a -a B b -b', {}],
  ['an overlap that the job allows', 'A -a B a b', overlapping],
  ['an attempt beside one that a restore took away', 'A B | b a b', taking(event('placed', 'b'))],
  ['a new attempt beside one that a restore took away', 'B | C b c', taking(event('placed', 'b'))],
  ['an attempt that goes on after a restore took its end away', 'A -a | a', taking(event('ended', 'a'))],
  ['the same, with the end noted late', 'A | -a a', taking(event('ended', 'a'))],
  ['a second run after a restore took the end away', 'A -a | A', taking(event('ended', 'a'))],
  [
    'an at-most-once task whose run a restore took away',
    'A | B',
    { ...once, ...taking(event('placed', 'a')) },
  ],
])('accepts %s', (_, record, terms) => {
  expect(problemsOf(record, terms)).toEqual([]);
});

const OVERLAP = 'attempt 1 of j[0] on a wrote after attempt 2 on b had';
const LATE = 'attempt 1 of j[0] on a wrote after the ledger had ended it, at 9';
const TWICE = 'attempt 1 of j[0] on a ran twice';
const NOT_ONCE = 'the at-most-once task j[0] ran twice';

it.each([
  ['an earlier attempt that writes on', 'A B a b a', {}, OVERLAP],
  ['an earlier attempt that starts late', 'B A', {}, OVERLAP],
  ['two attempts with one number', 'B C b', {}, 'attempt 2 of j[0] on b wrote after attempt 2 on c had'],
  ['a line after the end', 'A -a a', {}, LATE],
  ['a start after the end', '-a A', {}, LATE],
  ['a second run, even if the job allows overlap', 'A A', overlapping, TWICE],
  ['a second attempt of an at-most-once task', 'A -a B', once, NOT_ONCE],
  ['an overlap before the restore', 'A B a |', taking(event('placed', 'b')), OVERLAP],
  ['an overlap of attempts that the restore kept', 'A B | a', taking(event('started', 'b')), OVERLAP],
  [
    'an overlap of attempts that went together',
    'A B | a',
    taking(event('placed', 'a'), event('placed', 'b')),
    OVERLAP,
  ],
  ['a line after an end, before its restore', 'A -a a |', taking(event('ended', 'a')), LATE],
  ['a line after another end than the one taken', 'A | -a a', taking(event('ended', 'a', 8)), LATE],
  ['a second run that the worker should have remembered', 'A | A', taking(event('started', 'a')), TWICE],
  ['a third run after one restore', 'A | A A', taking(event('ended', 'a')), TWICE],
  [
    'an at-most-once task that the backup had placed',
    'A | B',
    { ...once, ...taking(event('ended', 'a')) },
    NOT_ONCE,
  ],
])('finds %s', (_, record, terms, problem) => {
  expect(problemsOf(record, terms)).toEqual([problem]);
});

it('keeps the tasks of an array apart', () => {
  const lines = [lineOf('A'), { ...lineOf('B'), task: 1 }, lineOf('a')];
  const terms = { mayOverlap: new Set(), ...once, taken: [] };
  expect(judgeOverlap(lines, terms).problems.size).toBe(0);
});
