import { Fragment, type ReactNode } from 'react';
import {
  formatBytes,
  formatCommand,
  formatDemand,
  formatDuration,
  formatImage,
  formatIndexes,
  formatMount,
  indexesOf,
  tellCancellation,
  type JobDetail,
} from '#contracts';
import { TaskDetails } from '../array/task-details.js';
import { Tasks } from '../array/tasks.js';
import { useAnswer } from '../live/connection.js';
import { JobUse } from '../measured/measured-use.js';
import { formatInstant, formatWord } from '../parts/format.js';
import { Badge, Link } from '../parts/labels.js';
import { Facts, Heading, Panel } from '../parts/layout.js';
import { Loaded } from '../parts/states.js';
import { Why } from '../parts/why.js';
import { Pipeline } from '../pipeline/pipeline.js';
import { ChosenTaskView, useChosenTask } from './chosen-task.js';
import { JobActions } from './job-actions.js';
import { tellTasks } from './job-table.js';
import { Logs } from './logs.js';
import { Results } from './results.js';
import { statusOfJob } from './status.js';
import { Timeline } from './timeline.js';

const SHOWN_PARENTS = 20;

function linksTo(parents: string[] | undefined): ReactNode {
  if (!parents) return undefined;
  const links = parents.slice(0, SHOWN_PARENTS).map((id, at) => (
    <Fragment key={id}>
      {at > 0 && ', '}
      <Link to="job" name={id} />
    </Fragment>
  ));
  return [links, parents.length > SHOWN_PARENTS && ` and ${parents.length - SHOWN_PARENTS} more`];
}

function factsOf({ spec, ...job }: JobDetail): Record<string, ReactNode> {
  const { cancellation, retryOf } = job;
  const { image } = spec;
  return {
    Command: spec.command.length > 0 ? <code>{formatCommand(spec.command)}</code> : "the image's own",
    Image: image && <code>{formatImage(image)}</code>,
    Digest: image && (image.digest ? <code>{image.digest}</code> : 'not resolved'),
    Mounts: image?.mounts && <code>{formatCommand(image.mounts.map(formatMount))}</code>,
    Tasks: tellTasks(job.tasks),
    Indexes: spec.indexes && formatIndexes(indexesOf(spec), 20),
    After: linksTo(spec.dependencies?.after),
    'After the end of': linksTo(spec.dependencies?.afterAny),
    'After a failure of': linksTo(spec.dependencies?.afterFailed),
    'After each task of': linksTo(spec.dependencies?.afterEach),
    'Retry of': retryOf && <Link to="job" name={retryOf.job} />,
    'Each needs': formatDemand(spec.demand).replaceAll(',', ', '),
    Gang: spec.gang && formatWord(spec.gang),
    Group: job.group && <Link to="group" name={job.group} parameters={{ before: job.position }} />,
    Project: job.project,
    Owner: job.owner,
    'Unix account': job.account,
    Priority: spec.priority,
    Preemptible: spec.preemptible && 'yes',
    Retries: spec.atMostOnce ? 'none: at most once' : spec.retries,
    Timeout: spec.timeoutMs && formatDuration(spec.timeoutMs),
    'Max memory': spec.maxMemoryBytes && formatBytes(spec.maxMemoryBytes),
    Submitted: <a href={`#/audit?at=${job.position}`}>{formatInstant(job.submittedAtMs)}</a>,
    [cancellation?.partial ? 'First task cancelled' : 'Cancelled']:
      cancellation && `${formatInstant(cancellation.atMs)}, ${tellCancellation(cancellation)}`,
    Ended: job.endedAtMs && formatInstant(job.endedAtMs),
  };
}

function Job({ job }: { job: JobDetail }): ReactNode {
  const [chosen] = useChosenTask();
  const hasSeveral = job.tasks.total > 1;
  const task = hasSeveral ? chosen : indexesOf(job.spec)[0]?.[0];
  const status = statusOfJob(job);
  return (
    <>
      <Heading title={job.name ?? job.id} tools={<JobActions job={job} />}>
        <Badge state={status} />
        {job.held && ['RUNNING', 'LOST'].includes(status) && <Badge state="HELD" />}
        {job.name && <span className="muted">{job.id}</span>}
      </Heading>
      <Why of={job.id} />
      <Pipeline job={job.id} />
      {hasSeveral && <Tasks job={job} />}
      <div className="split">
        <ChosenTaskView>
          <Logs job={job} />
          <JobUse job={job} />
          <Timeline job={job} task={hasSeveral ? chosen : undefined} />
        </ChosenTaskView>
        <div className="stack">
          {task !== undefined && (hasSeveral || job.spec.parameters) && (
            <TaskDetails job={job} index={task} />
          )}
          <Results job={job} task={task} />
          <Panel title="Details">
            <Facts facts={factsOf(job)} />
          </Panel>
        </div>
      </div>
    </>
  );
}

export function JobPage({ name }: { name: string }): ReactNode {
  return <Loaded answer={useAnswer('job.get', { job: name })}>{(job) => <Job job={job} />}</Loaded>;
}
