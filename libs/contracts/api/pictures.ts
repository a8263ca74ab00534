// What pictures of jobs are drawn from: an array as a grid, and a pipeline as a graph. Both are bounded, whatever the job.
import { z } from 'zod';
import { dependencies } from '../dependency.js';
import { jobState } from '../job.js';
import { count, id } from '../names.js';
import { at } from './operation.js';

export const MAP_CELLS = 2000;

export const taskMapInput = z.strictObject({
  job: id,
  /** The lowest index, and the highest. */
  first: count.default(0),
  last: count.optional(),
  at,
});

/** Tasks that follow each other in the job, from the index `first` to `last`, and how many of them are in each state. */
export const taskCell = z.strictObject({
  first: count,
  last: count,
  states: z.partialRecord(jobState, count),
});
export type TaskCell = z.infer<typeof taskCell>;

export const taskMap = z.strictObject({
  /** A power of ten. The last cell may have fewer. */
  tasksPerCell: count,
  cells: z.array(taskCell),
});
export type TaskMap = z.infer<typeof taskMap>;

export const GRAPH_LIMITS = { jobs: 200, edges: 600 };

export const jobGraphInput = z.strictObject({
  job: id,
  /** Leaves out the jobs that were submitted at this position or later. */
  before: count.optional(),
  limit: z.int().min(1).max(GRAPH_LIMITS.jobs).default(GRAPH_LIMITS.jobs),
});

export const graphJob = z.strictObject({
  id: z.string(),
  /** Only those that are in the graph. */
  dependencies: dependencies.optional(),
  /** It has some that are not in the graph. */
  moreParents: z.literal(true).optional(),
  moreDependents: z.literal(true).optional(),
});
export type GraphJob = z.infer<typeof graphJob>;
