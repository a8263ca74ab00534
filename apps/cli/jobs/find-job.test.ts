import { expect, it } from 'vitest';
import { jobArguments } from './job-argument.js';

it.each([
  ['j1-abcdef j2-abcdef\n j3 ', ['j1-abcdef', 'j2-abcdef', 'j3']],
  ['my first job', ['my first job']],
  ['my first job\nj2-abcdef\n', ['my first job', 'j2-abcdef']],
])('takes %j for several jobs or one', (typed, jobs) => {
  expect(jobArguments(typed)).toEqual(jobs);
});

it.each(['', ' \n', 'x'.repeat(254)])('refuses %j', (typed) => {
  expect(() => jobArguments(typed)).toThrow("Expected a job's id or name");
});
