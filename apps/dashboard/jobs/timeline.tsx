import type { ReactNode } from 'react';
import { formatBytes, formatDuration, type JobSummary, type PlacedAttempt, type Result } from '#contracts';
import { useAnswer } from '../live/connection.js';
import { useNowMs } from '../live/time.js';
import { formatClock, formatDevices, formatInstant } from '../parts/format.js';
import { Badge, Link, toneOf } from '../parts/labels.js';
import { Panel } from '../parts/layout.js';
import { useCursor } from '../parts/pager.js';
import { Empty, Loaded } from '../parts/states.js';
import { Table } from '../parts/table.js';

const ROWS = 25;

interface Row extends PlacedAttempt {
  state: string;
  label?: string;
  placedAtMs: number;
  /** Like `placedAtMs`, by gcs's clock. Absent while it is live. */
  recordedAtMs?: number;
  peakMemoryBytes?: number;
}

function rowsOf({ live, ended }: Result<'job.attempts'>, withLive: boolean): Row[] {
  const rows: Row[] = ended.map((attempt) => {
    const { reason, exitCode, signal } = attempt;
    if (reason === 'OOM') return { ...attempt, state: reason, label: 'Out of memory' };
    if (reason !== 'EXITED') return { ...attempt, state: reason };
    return {
      ...attempt,
      state: exitCode === 0 ? 'SUCCEEDED' : 'FAILED',
      label: signal ?? `Exit ${exitCode}`,
    };
  });
  for (const attempt of withLive ? live : []) {
    const state = attempt.stopping ? 'STOPPING' : attempt.startedAtMs ? 'RUNNING' : 'STARTING';
    if (attempt.lapsesAtMs) rows.push({ ...attempt, state: 'LOST', label: 'Lost, may still run' });
    else if (attempt.preempted) rows.push({ ...attempt, state: 'PREEMPTED', label: 'Being preempted' });
    else if (state === 'STARTING' && attempt.pullingSinceMs)
      rows.push({ ...attempt, state, label: 'Pulling image' });
    else rows.push({ ...attempt, state });
  }
  return rows.sort((a, b) => a.task - b.task || a.placedAtMs - b.placedAtMs);
}

function memoryOf({ resources: { memoryBytes }, peakMemoryBytes }: Row): string {
  const peak = peakMemoryBytes && `peak ${formatBytes(peakMemoryBytes)}`;
  return [memoryBytes && formatBytes(memoryBytes), peak].filter(Boolean).join(', ');
}

function Attempts({ job, rows }: { job: JobSummary; rows: Row[] }): ReactNode {
  const nowMs = useNowMs();
  const endOf = (row: Row): number => row.recordedAtMs ?? Math.max(nowMs, row.placedAtMs);
  const spanMs = Math.max(...rows.map(endOf), job.submittedAtMs + 1) - job.submittedAtMs;
  const percent = (durationMs: number): string => `${(100 * durationMs) / spanMs}%`;
  const heading = `Timeline, from submission at ${formatClock(job.submittedAtMs)}`;
  return (
    <Table
      rows={rows}
      keyOf={({ attempt }) => attempt}
      empty={<Empty title="No task has been placed" />}
      grows={heading}
      columns={{
        Task: ({ task }) => task,
        Attempt: ({ number }) => number,
        State: ({ state, label }) => <Badge state={state}>{label}</Badge>,
        Node: ({ node }) => <Link to="node" name={node} />,
        Devices: ({ devices }) => formatDevices(devices),
        Memory: memoryOf,
        [heading]: (row) => (
          <span className="lane" title={`Placed ${formatInstant(row.placedAtMs)}`}>
            <i
              className={toneOf(row.state)}
              style={{
                left: percent(row.placedAtMs - job.submittedAtMs),
                width: percent(endOf(row) - row.placedAtMs),
              }}
            />
          </span>
        ),
        Took: (row) => formatDuration(endOf(row) - row.placedAtMs),
      }}
    />
  );
}

export function Timeline({ job }: { job: JobSummary }): ReactNode {
  const { cursor, pager } = useCursor('attempts');
  const answer = useAnswer('job.attempts', { job: job.id, after: cursor, limit: ROWS });
  const isCut = job.tasks.running > ROWS && cursor === undefined;
  return (
    <Panel title="Attempts" tools={isCut && `Of the running ones, the first ${ROWS}`}>
      <Loaded answer={answer}>
        {(page) => (
          <>
            <Attempts job={job} rows={rowsOf(page, cursor === undefined)} />
            {pager(page.next)}
          </>
        )}
      </Loaded>
    </Panel>
  );
}
