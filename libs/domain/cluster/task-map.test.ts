import { expect, it } from 'vitest';
import { TestLedger } from '../testing/index.js';
import { mapTasks, statesOfLive } from './index.js';

function mapOf(ledger: TestLedger, id: string, ...bounds: number[]) {
  const job = ledger.job(id);
  return mapTasks(job.tasks.all, statesOfLive(job), ...bounds);
}

it('has a cell for each task of a small array, whatever its indexes', () => {
  const ledger = new TestLedger();
  ledger.join('a');
  const job = ledger.submit({ array: '3,7,900000' });
  ledger.start(job, 'a');
  ledger.cancel(job, { tasks: 7 });
  expect(mapOf(ledger, job).cells).toEqual([
    { first: 3, last: 3, states: { RUNNING: 1 } },
    { first: 7, last: 7, states: { CANCELLED: 1 } },
    { first: 900_000, last: 900_000, states: { PENDING: 1 } },
  ]);
  expect([mapOf(ledger, job, 8, 9).cells, mapOf(ledger, job, 7, 3).cells]).toEqual([[], []]);
});

it('puts a million tasks in a thousand cells, each of which opens into its tasks', () => {
  const ledger = new TestLedger();
  const job = ledger.submit({ array: 1_000_000 });
  ledger.cancel(job, { tasks: '998-1001,999999' });
  const { tasksPerCell, cells } = mapOf(ledger, job);
  expect([tasksPerCell, cells.length]).toEqual([1000, 1000]);
  expect(cells[1]).toEqual({ first: 1000, last: 1999, states: { PENDING: 998, CANCELLED: 2 } });
  const opened = mapOf(ledger, job, 999_000, 999_999).cells;
  expect([opened.length, opened.at(-1)]).toEqual([
    1000,
    { first: 999_999, last: 999_999, states: { CANCELLED: 1 } },
  ]);
});

it('fills a cell across the gaps between indexes', () => {
  const ledger = new TestLedger();
  const { cells } = mapOf(ledger, ledger.submit({ array: '0-4002:2' }));
  expect([cells[1], cells.at(-1)]).toEqual([
    { first: 20, last: 38, states: { PENDING: 10 } },
    { first: 4000, last: 4002, states: { PENDING: 2 } },
  ]);
});
