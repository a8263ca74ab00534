import { expect, it } from 'vitest';
import { packEnvironment } from './export-environment.js';

const entriesOf = (env) => packEnvironment(env).toString().split('\0').slice(1, -1);

it("packs any name and value, and none of Berth's", () => {
  const env = { 'BASH_FUNC_module%%': '() { a=1\n}', 'a.b': 'é', EMPTY: '', BERTH_TOKEN: 'hunter2' };
  expect(entriesOf(env)).toEqual(['BASH_FUNC_module%%=() { a=1\n}', 'a.b=é', 'EMPTY=']);
});

it('never packs the same bytes twice', () => {
  expect(packEnvironment({ PIN: '1234' })).not.toEqual(packEnvironment({ PIN: '1234' }));
});

it("does not hand a task's thread counts to a job that the task submits", () => {
  expect(entriesOf({ OMP_NUM_THREADS: '3' })).toEqual(['OMP_NUM_THREADS=3']);
  expect(entriesOf({ OMP_NUM_THREADS: '3', BERTH_CPUS: '3' })).toEqual([]);
});

it.each([
  [{ LATIN: 'caf\ufffd' }, 'LATIN is not UTF-8'],
  [{ 1: undefined }, 'named 1 cannot be read'],
  [{ A: '1', HUGE: 'x'.repeat(800_000) }, 'its largest variable is HUGE'],
])('names what it cannot carry (%#)', (env, message) => {
  expect(() => packEnvironment(env)).toThrow(message);
});
