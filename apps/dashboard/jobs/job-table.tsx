import type { ReactNode } from 'react';
import { formatCommandLine, type JobSummary, type TaskCounts } from '#contracts';
import { formatCount } from '../parts/format.js';
import { Ago, Badge, Link } from '../parts/labels.js';
import { Table } from '../parts/table.js';
import { statusOfJob } from './status.js';

const TONES = { succeeded: 'good', failed: 'bad', cancelled: 'idle', running: 'busy', waiting: 'warn' };
const KINDS = Object.keys(TONES) as (keyof typeof TONES)[];

export function tellTasks(tasks: TaskCounts): string {
  return KINDS.flatMap((kind) => (tasks[kind] > 0 ? `${formatCount(tasks[kind])} ${kind}` : [])).join(', ');
}

function Progress({ tasks }: { tasks: TaskCounts }): ReactNode {
  return (
    <span className="progress" title={tellTasks(tasks)}>
      <span className="meter" role="img" aria-label={tellTasks(tasks)}>
        {KINDS.map((kind) => (
          <i key={kind} className={TONES[kind]} style={{ width: `${(100 * tasks[kind]) / tasks.total}%` }} />
        ))}
      </span>
      {formatCount(tasks.total)}
    </span>
  );
}

export function JobTable({ jobs, empty }: { jobs: JobSummary[]; empty: ReactNode }): ReactNode {
  return (
    <Table
      rows={jobs}
      keyOf={({ id }) => id}
      empty={empty}
      grows="Command"
      columns={{
        Job: ({ id }) => <Link to="job" name={id} />,
        Name: ({ name }) => name,
        State: (job) => <Badge state={statusOfJob(job)} />,
        Tasks: ({ tasks }) => <Progress tasks={tasks} />,
        Command: (job) => <code className="muted">{formatCommandLine(job)}</code>,
        Project: ({ project }) => project,
        Owner: ({ owner }) => owner,
        Submitted: ({ submittedAtMs }) => <Ago atMs={submittedAtMs} />,
      }}
    />
  );
}
