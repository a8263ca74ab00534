import type { ReactNode } from 'react';
import { condition, type GraphJob, type JobSummary } from '#contracts';
import { useAnswer, useSampled } from '../live/connection.js';
import { Choice } from '../parts/controls.js';
import { Panel } from '../parts/layout.js';
import { Loaded } from '../parts/states.js';
import { useAt, useParameter } from '../shell/route.js';
import { fold } from './fold.js';
import { CONDITIONS, Graph, wordOf } from './graph.js';

/** A pipeline's states change with every event, but its shape only when a job is added. */
const SHAPE_EVERY_MS = 15_000;
const ZOOMS: [string, string][] = [
  ['', 'Full size'],
  ['fit', 'Fit'],
];

const FOLDS: [string, string][] = [
  ['', 'Alike as one'],
  ['each', 'Each job'],
];

function tellStates(jobs: JobSummary[]): string {
  const statuses = jobs.map(wordOf);
  return [...new Set(statuses)]
    .map((status) => `${statuses.filter((it) => it === status).length} ${status.toLowerCase()}`)
    .join(', ');
}

function Legend({ vertices }: { vertices: GraphJob[] }): ReactNode {
  const used = condition.options.filter((name) => vertices.some(({ dependencies }) => dependencies?.[name]));
  const isCut = vertices.some(({ moreParents, moreDependents }) => moreParents ?? moreDependents);
  return (
    <div className="graph-legend">
      {isCut && (
        <p>These are {vertices.length} jobs around this one. A + marks where the pipeline goes on.</p>
      )}
      {used.map((name) => (
        <span key={name}>
          <svg width={26} height={8} aria-hidden>
            <path className={`edge ${name}`} d="M0 4h26" />
          </svg>{' '}
          {CONDITIONS[name].replace(/ of$/, '')}
        </span>
      ))}
    </div>
  );
}

function Jobs({ job, vertices }: { job: string; vertices: GraphJob[] }): ReactNode {
  const [zoom, setZoom] = useParameter('zoom');
  const answer = useAnswer('job.describe', { jobs: vertices.map(({ id }) => id) });
  const [each, setEach] = useParameter('jobs');
  const jobs = new Map(answer.data?.jobs.map((it) => [it.id, it]));
  const folded = fold(vertices, (id) => {
    const found = jobs.get(id);
    return id === job || !found || found.tasks.failed > 0 ? undefined : wordOf(found);
  });
  const boxes = each ? fold(vertices, () => undefined) : folded;
  const tools = (
    <>
      {tellStates([...jobs.values()])}
      {folded.length < vertices.length && (
        <Choice label="Jobs" value={each} onChange={setEach} options={FOLDS} />
      )}
      <Choice label="Zoom" value={zoom} onChange={setZoom} options={ZOOMS} />
    </>
  );
  return (
    <Panel title="Pipeline" tools={tools}>
      <Loaded answer={answer}>
        {() => <Graph key={each} boxes={boxes} jobs={jobs} open={job} isFitted={zoom === 'fit'} />}
      </Loaded>
      <Legend vertices={vertices} />
    </Panel>
  );
}

/** Nothing, for a job that no dependency connects with another. */
export function Pipeline({ job }: { job: string }): ReactNode {
  const at = useAt();
  const input = { job, before: at && at + 1 };
  const { data, error } = useSampled(
    ['job.graph', input],
    (client, signal) => client.query('job.graph', input, { signal }),
    SHAPE_EVERY_MS,
  );
  if (!data)
    return error && <p className="notice warn">The job's pipeline cannot be shown: {error.message}</p>;
  return data.jobs.length > 1 && <Jobs job={job} vertices={data.jobs} />;
}
