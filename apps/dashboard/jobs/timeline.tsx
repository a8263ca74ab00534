import type { ReactNode } from 'react';
import { formatBytes, formatDuration, type JobSummary, type Result } from '#contracts';
import { useAnswer } from '../live/connection.js';
import { useNowMs } from '../live/time.js';
import { formatClock, formatDevices, formatInstant } from '../parts/format.js';
import { Badge, Link, toneOf } from '../parts/labels.js';
import { Panel } from '../parts/layout.js';
import { useCursor } from '../parts/pager.js';
import { Empty, Loaded } from '../parts/states.js';
import { Table } from '../parts/table.js';
import { attemptRowsOf, type AttemptRow } from './attempt-rows.js';
import { TaskLink } from './chosen-task.js';

const ROWS = 25;

function memoryOf({ resources: { memoryBytes }, peakMemoryBytes }: AttemptRow): string {
  const peak = peakMemoryBytes && `peak ${formatBytes(peakMemoryBytes)}`;
  return [memoryBytes && formatBytes(memoryBytes), peak].filter(Boolean).join(', ');
}

function Attempts({ job, page }: { job: JobSummary; page: Result<'job.attempts'> }): ReactNode {
  const nowMs = useNowMs();
  const rows = attemptRowsOf(page, nowMs);
  const endOf = (row: AttemptRow): number => row.recordedAtMs ?? Math.max(nowMs, row.placedAtMs);
  const spanMs = Math.max(...rows.map(endOf), job.submittedAtMs + 1) - job.submittedAtMs;
  const percent = (durationMs: number): string => `${(100 * durationMs) / spanMs}%`;
  const heading = `From submission at ${formatClock(job.submittedAtMs)}`;
  return (
    <Table<AttemptRow>
      rows={rows}
      keyOf={({ attempt }) => attempt}
      empty={<Empty title="Nothing has been placed" />}
      grows={heading}
      columns={{
        ...(job.shape && { Task: ({ task }) => <TaskLink task={task} /> }),
        Attempt: ({ number }) => number,
        State: ({ state, label }) => <Badge state={state}>{label}</Badge>,
        Node: ({ node }) => <Link to="node" name={node} />,
        ...(rows.some(({ devices }) => devices?.length) && {
          Devices: ({ devices }) => formatDevices(devices),
        }),
        Memory: memoryOf,
        [heading]: (row) => (
          <>
            <span className="lane" title={`Placed ${formatInstant(row.placedAtMs)}`}>
              <i
                className={toneOf(row.state)}
                style={{
                  left: percent(row.placedAtMs - job.submittedAtMs),
                  width: percent(endOf(row) - row.placedAtMs),
                }}
              />
            </span>
            {row.note && <p className="prose muted note">{row.note}</p>}
          </>
        ),
        Took: (row) => formatDuration(endOf(row) - row.placedAtMs),
      }}
    />
  );
}

export function Timeline({ job, task }: { job: JobSummary; task: number | undefined }): ReactNode {
  const { cursor, pager } = useCursor('attempts', String(task ?? ''));
  const answer = useAnswer('job.attempts', { job: job.id, task, after: cursor, limit: ROWS });
  const cut =
    task === undefined
      ? job.tasks.running > ROWS && cursor === undefined && `Of the running ones, the first ${ROWS}`
      : `Of task ${task}${answer.data?.ended.length === ROWS ? `, the latest ${ROWS}` : ''}`;
  return (
    <Panel title="Attempts" tools={cut}>
      <Loaded answer={answer}>
        {(page) => (
          <>
            <Attempts job={job} page={cursor === undefined ? page : { ...page, live: [] }} />
            {pager(page.next)}
          </>
        )}
      </Loaded>
    </Panel>
  );
}
