// `task_records` finds records by the tasks that they are about. Its rows hold no body, and are never changed.
import type { StoredRecord, TaskRecord, TaskRecordFilter, TasksOnNodeFilter } from '#runtime';
import { bigintArray, textArray } from './binary-arrays.js';
import type { Database } from './database.js';

/** A null body stands for the text of the event at the record's position. */
export type BodyOrEvent<Found> = Omit<Found, 'body'> & { body: string | null };

type Indexed = Pick<StoredRecord, 'kind' | 'position' | 'key' | 'about'>;

/** The columns job, kind, task, position and node, for `unnest`. */
export function taskRecordColumns(records: readonly Indexed[]): Buffer[] {
  const rows = records.flatMap(({ kind, position, key, about: { tasks = [], node } = {} }) =>
    tasks.map((task) => ({ key, kind, task, position, node })),
  );
  return [
    textArray(rows, 'key'),
    textArray(rows, 'kind'),
    bigintArray(rows, 'task'),
    bigintArray(rows, 'position'),
    textArray(rows, 'node'),
  ];
}

/** Subqueries in place of joins, so that each task costs two index lookups whatever the planner believes. */
export async function findTaskRecords(
  database: Database,
  filter: TaskRecordFilter,
): Promise<BodyOrEvent<TaskRecord>[]> {
  if (filter.tasks.length === 0) return [];
  return database.query(
    `SELECT wanted.task, latest.position,
       (SELECT body FROM records WHERE kind = $2 AND position = latest.position) AS body
     FROM unnest($3::bigint[]) AS wanted (task), LATERAL (
       SELECT position FROM task_records WHERE job = $1 AND kind = $2 AND task = wanted.task AND position < $4
       ORDER BY position DESC LIMIT 1
     ) AS latest`,
    [filter.job, filter.kind, filter.tasks, filter.before],
  );
}

export async function findTasksOn(database: Database, filter: TasksOnNodeFilter): Promise<number[]> {
  const rows = await database.query<{ task: number }>(
    `SELECT task FROM task_records WHERE job = $1 AND node = $2 AND task >= $3
     ORDER BY task LIMIT $4`,
    [filter.job, filter.node, filter.from, filter.limit],
  );
  return rows.map(({ task }) => task);
}
