import type { ReactNode } from 'react';
import { hasEnded, resultsAfter, type TaskResults } from '#client';
import { counted, formatBytes, type JobDetail } from '#contracts';
import { useAnswer } from '../live/connection.js';
import { useNowMs } from '../live/time.js';
import { formatInstant } from '../parts/format.js';
import { Link } from '../parts/labels.js';
import { Panel } from '../parts/layout.js';
import { Loaded } from '../parts/states.js';
import { Download } from './download.js';

/** A task's results are those of its latest attempt that left any, which is looked for among so many. */
const SEARCHED_ATTEMPTS = 25;

export const tellFiles = (files: number, bytes: number): string =>
  `${counted(files, 'file')}, ${formatBytes(bytes)}`;

function Kept({ node, path, untilMs, cause }: NonNullable<TaskResults['kept']>): ReactNode {
  return (
    <p className="notice warn">
      They could not be stored: {cause}. They {useNowMs() < untilMs ? 'stay' : 'stayed'} in{' '}
      <code>{path}</code> on <Link to="node" name={node} /> until {formatInstant(untilMs)}.
    </p>
  );
}

function Left({ job, results }: { job: JobDetail; results: TaskResults }): ReactNode {
  const { task, stored, kept, lost } = results;
  const isLatest = !kept && lost === undefined;
  return (
    <>
      {kept && <Kept {...kept} />}
      {lost !== undefined && <p className="notice bad">They are lost: {lost}.</p>}
      {stored && stored.files > 0 ? (
        <div className="download">
          <span>
            {tellFiles(stored.files, stored.bytes)}{' '}
            <span className="muted">
              from {isLatest ? '' : 'the earlier '}attempt {stored.number}, as a .tar.gz
            </span>
          </span>
          <Download key={stored.digest} job={job.id} task={task} digest={stored.digest} />
        </div>
      ) : (
        isLatest && (
          <p className="muted">{hasEnded(job) ? 'It left no files.' : 'It has left no files so far.'}</p>
        )
      )}
    </>
  );
}

function OfTask({ job, task }: { job: JobDetail; task: number }): ReactNode {
  const answer = useAnswer('job.attempts', { job: job.id, task, limit: SEARCHED_ATTEMPTS });
  return (
    <Loaded answer={answer}>
      {({ ended }) => !answer.isPlaceholderData && <Left job={job} results={resultsAfter(task, ended)} />}
    </Loaded>
  );
}

function OfAll({ job: { id, delivery = {} } }: { job: JobDetail }): ReactNode {
  const { resultTasks, resultFiles = 0, resultBytes = 0, keptTasks, lostResultTasks } = delivery;
  return (
    <>
      <p>
        {resultTasks
          ? `${counted(resultTasks, 'task')} left ${tellFiles(resultFiles, resultBytes)}.`
          : 'No task that has ended has stored any.'}
      </p>
      {keptTasks && <p className="notice warn">Those of {counted(keptTasks, 'task')} stayed on a node.</p>}
      {lostResultTasks && <p className="notice bad">Those of {counted(lostResultTasks, 'task')} are lost.</p>}
      <p className="muted">
        Choose a task to see its own. <code>berth fetch {id}</code> gets those of all.
      </p>
    </>
  );
}

/** What tasks made or changed in the job's shipped folder. */
export function Results({ job, task }: { job: JobDetail; task: number | undefined }): ReactNode {
  if (!job.spec.workdir || job.spec.collect?.length === 0) return null;
  return (
    <Panel title="Results">
      <div className="padded stack">
        {task === undefined ? <OfAll job={job} /> : <OfTask job={job} task={task} />}
      </div>
    </Panel>
  );
}
