import type { ReactNode } from 'react';
import type { RunningTask } from '#contracts';
import { TaskLink } from '../jobs/chosen-task.js';
import { Ago, Badge, Link } from '../parts/labels.js';
import { usePages } from '../parts/pager.js';
import { Table } from '../parts/table.js';
import { gaugesOf, idlestFirst, RESOURCES, type Gauge, type Gauges } from './gauges.js';

const ROWS = 6;

const UNKNOWN: Record<NonNullable<RunningTask['unknown']>, string> = {
  'no-answer': 'its node did not answer',
  'old-worker': 'its worker is too old to measure',
  'no-process': 'it is starting or ending',
  lost: 'its node is dead',
};

export function tellUnknown({ unknown }: RunningTask): string | undefined {
  return unknown && `Not measured: ${UNKNOWN[unknown]}`;
}

function Bar({ gauge: { text, share, isIdle } }: { gauge: Gauge }): ReactNode {
  return (
    <span className={`use ${isIdle ? 'warn' : ''}`}>
      <span>
        {text} {isIdle && <Badge state="PENDING">Idle</Badge>}
      </span>
      {share !== undefined && (
        <span className="meter">
          <i style={{ width: `${100 * Math.min(share, 1)}%` }} />
        </span>
      )}
    </span>
  );
}

export function Totals({ title, gauges }: { title: string; gauges: Gauges }): ReactNode {
  return (
    <div className="totals" role="group" aria-label={title}>
      <p className="muted">{title}</p>
      {RESOURCES.map(
        (name) =>
          gauges[name] && (
            <div key={name}>
              <h3>{name}</h3>
              <Bar gauge={gauges[name]} />
            </div>
          ),
      )}
    </div>
  );
}

/** `of` is what all the tasks share, which then has no column. */
export function UseTable({ tasks, of }: { tasks: RunningTask[]; of?: 'job' | 'node' }): ReactNode {
  const { shown, pager } = usePages('use', idlestFirst(tasks), ROWS);
  const rows = shown.map((task) => ({ ...task, gauges: gaugesOf([task]) }));
  type Row = (typeof rows)[number];
  const resources = RESOURCES.filter((name) => rows.some(({ gauges }) => gauges[name])).map(
    (name) => [name, ({ gauges }: Row) => gauges[name] && <Bar gauge={gauges[name]} />] as const,
  );
  return (
    <div className="use-table">
      <Table<Row>
        rows={rows}
        keyOf={({ attempt }) => attempt}
        columns={{
          ...(of !== 'job' && {
            Job: ({ job, jobName }) => (
              <Link to="job" name={job}>
                {jobName}
              </Link>
            ),
          }),
          Task: ({ job, task }) =>
            of === 'job' ? (
              <TaskLink task={task} />
            ) : (
              <Link to="job" name={job} parameters={{ task }}>
                {task}
              </Link>
            ),
          ...Object.fromEntries(resources),
          ...(of !== 'job' && { Owner: ({ owner }) => owner }),
          ...(of !== 'node' && { Node: ({ node }) => <Link to="node" name={node} /> }),
          Started: (task) => tellUnknown(task) ?? (task.startedAtMs && <Ago atMs={task.startedAtMs} />),
        }}
      />
      {pager}
    </div>
  );
}
