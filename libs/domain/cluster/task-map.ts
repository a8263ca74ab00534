// A job's tasks as a bounded number of cells. It visits ranges of indexes, and never single tasks.
import { jobState, MAP_CELLS, type TaskCell, type TaskMap } from '#contracts';
import type { IndexRanges } from './jobs/index-ranges.js';
import type { TaskStates } from './task-list.js';

function countIn(set: IndexRanges, first: number, last: number): number {
  let count = 0;
  for (const [start, end] of set.ranges(first, last + 1)) count += end - start;
  return count;
}

/** Cells go by a task's place among the job's, and not by its index, so that scattered indexes leave no empty ones. */
export function mapTasks(all: IndexRanges, sets: TaskStates, first = 0, last = Infinity): TaskMap {
  const total = last < first ? 0 : countIn(all, first, last);
  let tasksPerCell = 1;
  while (total > tasksPerCell * MAP_CELLS) tasksPerCell *= 10;

  const cells: TaskCell[] = [];
  let room = 0;
  for (const [start, end] of total > 0 ? all.ranges(first, last + 1) : []) {
    for (let index = start; index < end;) {
      if (room === 0) {
        cells.push({ first: index, last: index, states: {} });
        room = tasksPerCell;
      }
      const taken = Math.min(room, end - index);
      index += taken;
      room -= taken;
      (cells.at(-1) as TaskCell).last = index - 1;
    }
  }
  for (const state of jobState.options) {
    for (const set of sets[state] ?? []) {
      for (const cell of set.size > 0 ? cells : []) {
        const count = countIn(set, cell.first, cell.last);
        if (count > 0) cell.states[state] = (cell.states[state] ?? 0) + count;
      }
    }
  }
  return { tasksPerCell, cells };
}
