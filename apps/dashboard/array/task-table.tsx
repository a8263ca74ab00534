import type { ReactNode } from 'react';
import {
  formatAge,
  formatDuration,
  type Input,
  type JobDetail,
  LINE,
  type Row,
  type TaskSummary,
} from '#contracts';
import { tellPause } from '../jobs/attempt-rows.js';
import { TaskLink } from '../jobs/chosen-task.js';
import { Download } from '../jobs/download.js';
import { statusOfTask } from '../jobs/status.js';
import { useAnswer } from '../live/connection.js';
import { useNowMs } from '../live/time.js';
import { formatClock } from '../parts/format.js';
import { Badge, Link } from '../parts/labels.js';
import { useCursor } from '../parts/pager.js';
import { Empty, Loaded } from '../parts/states.js';
import { Table } from '../parts/table.js';
import { useParameters } from './parameters.js';

const ROWS = 10;
/** The chosen task shows them all. */
const PARAMETER_COLUMNS = 6;
const VALUE_LENGTH = 120;

export const NO_TASK = <Empty title="No task matches" />;

export function causeOf({ cause, pausedMs, lapsesAtMs }: TaskSummary): string {
  const lapse = lapsesAtMs && `is paused when its lease lapses, by ${formatClock(lapsesAtMs)}`;
  return [cause, lapse, pausedMs && tellPause(pausedMs)].filter(Boolean).join('; ');
}

export function Ran({ task: { startedAtMs, endedAtMs } }: { task: TaskSummary }): ReactNode {
  const nowMs = useNowMs();
  if (startedAtMs === undefined) return null;
  return endedAtMs === undefined
    ? formatAge(nowMs - startedAtMs)
    : formatDuration(Math.max(endedAtMs - startedAtMs, 0));
}

function resultsOf(job: string, { index, results }: TaskSummary): ReactNode {
  if (results?.stored?.files) return <Download job={job} task={index} digest={results.stored.digest} />;
  if (results?.kept) return <Badge state="PENDING">On its node</Badge>;
  return results?.lost !== undefined && <Badge state="FAILED">Lost</Badge>;
}

function valueIn(row: Row | undefined, column: string): ReactNode {
  const value = row?.[column] ?? '';
  return value && <code>{value.length > VALUE_LENGTH ? `${value.slice(0, VALUE_LENGTH)}…` : value}</code>;
}

function Rows({ job, tasks }: { job: JobDetail; tasks: TaskSummary[] }): ReactNode {
  const parameters = useParameters(
    job,
    tasks.map(({ index }) => index),
  );
  // An object puts a key that is a number first, and a user's column may be named like one of ours.
  const ofParameters = (job.spec.parameters?.columns ?? [])
    .slice(0, PARAMETER_COLUMNS)
    .map(
      (column) =>
        [
          `${column === LINE ? 'Parameter' : column} `,
          ({ index }: TaskSummary) => valueIn(parameters.data?.get(index), column),
        ] as const,
    );
  return (
    <>
      {parameters.error && (
        <p className="notice warn">The parameters cannot be shown: {parameters.error.message}</p>
      )}
      <Table<TaskSummary>
        rows={tasks}
        keyOf={({ index }) => index}
        empty={NO_TASK}
        grows="Cause"
        columns={{
          Task: ({ index }) => <TaskLink task={index} />,
          State: (task) => <Badge state={statusOfTask(task)} />,
          ...Object.fromEntries(ofParameters),
          Cause: (task) => causeOf(task) && <p className="prose">{causeOf(task)}</p>,
          Node: ({ node }) => node && <Link to="node" name={node} />,
          Attempts: ({ attempts }) => attempts,
          Ran: (task) => <Ran task={task} />,
          ...(tasks.some(({ results }) => results) && { Results: (task) => resultsOf(job.id, task) }),
        }}
      />
    </>
  );
}

interface Props {
  job: JobDetail;
  filter: Pick<Input<'task.list'>, 'states' | 'tasks' | 'node'>;
}

export function TaskTable({ job, filter }: Props): ReactNode {
  const { cursor, pager } = useCursor('page', JSON.stringify(filter));
  return (
    <div className="task-table">
      <Loaded answer={useAnswer('task.list', { job: job.id, ...filter, after: cursor, limit: ROWS })}>
        {({ tasks, next }) => (
          <>
            <Rows job={job} tasks={tasks} />
            {pager(next)}
          </>
        )}
      </Loaded>
    </div>
  );
}
