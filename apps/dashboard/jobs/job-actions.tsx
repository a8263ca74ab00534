import type { ReactNode } from 'react';
import { hasEnded } from '#client';
import { counted, type JobDetail, type Result, type TaskSummary } from '#contracts';
import { useConnection } from '../live/connection.js';
import { Action } from '../parts/action.js';
import { notice } from '../shell/notice.js';
import { hrefOf, useAt } from '../shell/route.js';
import { tellTasks } from './job-table.js';
import { statusOfJob, statusOfTask } from './status.js';

interface Props {
  job: JobDetail;
}

const titleOf = ({ id, name }: JobDetail): string => name ?? id;

function showRetry({ retries, downstream, notices }: Result<'job.retry'>): void {
  location.hash = hrefOf(`jobs/${retries[0]?.job ?? downstream[0]}`);
  if (notices.length > 0) notice.set(`About the retry: ${notices.join('; ')}.`);
}

/** gcs refuses a session's retry of anyone else's job, which would run as the visitor. */
function useIsOwn({ owner, account }: JobDetail): boolean {
  const { caller } = useConnection();
  return caller.actor === owner && caller.account === account;
}

function Retry({ job, task }: Props & { task?: number }): ReactNode {
  const { id, tasks, spec } = job;
  const isWhole = tasks.total === 1 || spec.gang;
  const what = isWhole
    ? 'It runs'
    : task === undefined
      ? 'Its failed and cancelled tasks run'
      : 'The task runs';
  return (
    useIsOwn(job) && (
      <Action
        label={task === undefined ? 'Retry' : 'Retry task'}
        question={`Retry ${task === undefined ? '' : `task ${task} of `}${titleOf(job)}?`}
        command="job.retry"
        inputOf={(form) => ({ job: id, tasks: task, downstream: form.has('downstream') })}
        onDone={showRetry}
      >
        <p>{what} again as a new job, with the same command and resources.</p>
        <label className="check">
          <input type="checkbox" name="downstream" defaultChecked /> With your jobs that were cancelled
          downstream
        </label>
      </Action>
    )
  );
}

function RetryHint({ job }: Props): ReactNode {
  const [mayRetry, isOwn, at] = [useConnection().may('job.retry'), useIsOwn(job), useAt()];
  if (!mayRetry || isOwn || at !== undefined) return null;
  return (
    <span className="muted">
      To run it again as yourself: <code>berth retry {job.id}</code>
    </span>
  );
}

function Priority({ job }: Props): ReactNode {
  return (
    <Action
      label="Change priority"
      question={`Change the priority of ${titleOf(job)}?`}
      command="job.update"
      inputOf={(form) => ({ job: job.id, priority: Number(form.get('priority')) })}
    >
      <p>Within the project {job.project}, waiting tasks with a higher priority go first.</p>
      <label className="field">
        Priority
        <input name="priority" type="number" required defaultValue={job.spec.priority} />
      </label>
    </Action>
  );
}

function Hold({ job }: Props): ReactNode {
  const inputOf = (): { job: string } => ({ job: job.id });
  return job.held ? (
    <Action label="Release" question={`Release ${titleOf(job)}?`} command="job.release" inputOf={inputOf}>
      <p>Its waiting tasks may start again.</p>
    </Action>
  ) : (
    <Action label="Hold" question={`Hold ${titleOf(job)}?`} command="job.hold" inputOf={inputOf}>
      <p>No task starts until it is released. Those that run go on, and it keeps its place in the queue.</p>
    </Action>
  );
}

function Cancel({ job }: Props): ReactNode {
  const { id, tasks } = job;
  return statusOfJob(job) === 'STOPPING' ? (
    <Action
      label="Kill now"
      question={`Kill ${titleOf(job)} now?`}
      command="job.cancel"
      inputOf={() => ({ job: id, force: true })}
    >
      <p>Its {counted(tasks.running, 'running task')} will not get the rest of the grace period.</p>
    </Action>
  ) : (
    <Action
      label="Cancel job"
      question={`Cancel ${titleOf(job)}?`}
      command="job.cancel"
      inputOf={() => ({ job: id })}
    >
      <p>
        Waiting tasks are dropped and running ones are stopped. It has {tellTasks(tasks)}. This cannot be
        undone.
      </p>
    </Action>
  );
}

export function JobActions({ job }: Props): ReactNode {
  const mayChange = !hasEnded(job) && statusOfJob(job) !== 'STOPPING';
  const hasTasksToRetry = job.tasks.failed + job.tasks.cancelled > 0;
  return (
    <>
      {hasTasksToRetry && <RetryHint job={job} />}
      {hasTasksToRetry && <Retry job={job} />}
      {mayChange && <Priority job={job} />}
      {mayChange && <Hold job={job} />}
      {!hasEnded(job) && <Cancel job={job} />}
    </>
  );
}

export function TaskActions({ job, task }: Props & { task: TaskSummary }): ReactNode {
  const { index, state } = task;
  // A gang's tasks end and run again together.
  if (job.spec.gang || state === 'SUCCEEDED' || statusOfTask(task) === 'STOPPING') return null;
  if (state === 'FAILED' || state === 'CANCELLED') return <Retry job={job} task={index} />;
  return (
    <Action
      label="Cancel task"
      question={`Cancel task ${index} of ${titleOf(job)}?`}
      command="job.cancel"
      inputOf={() => ({ job: job.id, tasks: index })}
    >
      <p>The job's other tasks go on. This cannot be undone.</p>
    </Action>
  );
}
