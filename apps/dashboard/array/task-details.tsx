import { useMemo, type ReactNode } from 'react';
import {
  formatBytes,
  formatDuration,
  indexesOf,
  type JobDetail,
  type Row,
  type TaskSummary,
} from '#contracts';
import { TaskActions } from '../jobs/job-actions.js';
import { statusOfTask } from '../jobs/status.js';
import { useAnswer } from '../live/connection.js';
import { Badge, Link } from '../parts/labels.js';
import { Facts, Panel } from '../parts/layout.js';
import { Loaded } from '../parts/states.js';
import { tellRow, useParameters } from './parameters.js';
import { causeOf, Ran } from './task-table.js';

interface Props {
  job: JobDetail;
  index: number;
}

function factsOf(task: TaskSummary, row: Row | undefined): Record<string, ReactNode> {
  return {
    State: <Badge state={statusOfTask(task)} />,
    Cause: causeOf(task),
    Parameters: row && <code>{tellRow(row, '\n')}</code>,
    Node: task.node && <Link to="node" name={task.node} />,
    Ran: task.startedAtMs && <Ran task={task} />,
    'CPU time': task.cpuMs && formatDuration(task.cpuMs),
    'Peak memory': task.peakMemoryBytes && formatBytes(task.peakMemoryBytes),
  };
}

function Details({ job, index }: Props): ReactNode {
  const answer = useAnswer('task.list', { job: job.id, tasks: index });
  const row = useParameters(job, [index]).data?.get(index);
  const task = answer.data?.tasks.find((it) => it.index === index);
  return (
    <Panel
      title={`Task ${index}`}
      tools={task && job.tasks.total > 1 && <TaskActions job={job} task={task} />}
    >
      <Loaded answer={answer}>{() => task && <Facts facts={factsOf(task, row)} />}</Loaded>
    </Panel>
  );
}

/** Of a task that the job lacks, the log says so. */
export function TaskDetails({ job, index }: Props): ReactNode {
  const { tasks, indexes } = job.spec;
  const ranges = useMemo(() => indexesOf({ tasks, indexes }), [tasks, indexes]);
  return ranges.some(([start, end]) => start <= index && index < end) && <Details job={job} index={index} />;
}
