import { curveBumpX, line } from 'd3-shape';
import { memo, useEffect, useMemo, useRef, useState, type MouseEvent, type ReactNode } from 'react';
import { formatList, type Condition, type JobSummary } from '#contracts';
import { tellTasks } from '../jobs/job-table.js';
import { statusOfJob } from '../jobs/status.js';
import { formatCount, formatWord } from '../parts/format.js';
import { toneOf } from '../parts/labels.js';
import { hrefWith, setParameters, useHref, useParameter } from '../shell/route.js';
import type { Box } from './fold.js';
import { BOX, layOut, type Edge, type Point } from './layout.js';

const NAME_LENGTH = 19;
const PADDING = 10;

export const CONDITIONS: Record<Condition, string> = {
  after: 'After the success of',
  afterAny: 'After the end of',
  afterFailed: 'After a failure of',
  afterEach: 'After each task of',
};

const pathOf = line<Point>(
  ({ x }) => x,
  ({ y }) => y,
).curve(curveBumpX);

/** Names of one pipeline tend to differ at either end. */
function shortened(name: string): string {
  const letters = [...name];
  const half = (NAME_LENGTH - 1) / 2;
  return letters.length > NAME_LENGTH
    ? [...letters.slice(0, half), '…', ...letters.slice(-half)].join('')
    : name;
}

/** The state in a box. */
export function wordOf(job: JobSummary): string {
  const status = statusOfJob(job);
  return status === 'PENDING' && job.waitsFor === 'dependencies' ? 'Blocked' : formatWord(status);
}

function tellState(job: JobSummary, { members }: Box): string {
  const { total, succeeded } = job.tasks;
  if (members.length > 1) return `and ${members.length - 1} more · ${wordOf(job)}`;
  return total > 1 ? `${wordOf(job)} · ${formatCount(succeeded)} of ${formatCount(total)}` : wordOf(job);
}

interface BoxProps {
  box: Box;
  job: JobSummary | undefined;
  centre: Point;
  /** Its dependencies in words, for those who do not see the lines. */
  waits: string;
  isOpen: boolean;
  onPoint(id?: string): void;
}

const UNFOLDED = { jobs: 'each' };

function unfold(event: MouseEvent): void {
  event.preventDefault();
  setParameters(UNFOLDED);
}

const JobBox = memo(function JobBox({ box, job, centre, waits, isOpen, onPoint }: BoxProps): ReactNode {
  const { id, members, moreParents, moreDependents } = box;
  const href = useHref(`jobs/${id}`, { zoom: useParameter('zoom')[0], jobs: useParameter('jobs')[0] });
  const isFolded = members.length > 1;
  const title = job?.name === undefined ? id : `${job.name} (${id})`;
  const more = [moreParents && 'parents', moreDependents && 'dependents'].filter(Boolean).join(' and ');
  const told = [
    title,
    job && (isFolded ? tellState(job, box) : tellTasks(job.tasks)),
    waits,
    more && `Has more ${more}`,
  ];
  return (
    <a
      href={isFolded ? hrefWith(UNFOLDED) : href}
      className={`box ${toneOf(job ? statusOfJob(job) : '')}`}
      aria-current={isOpen && 'page'}
      onClick={isFolded ? unfold : undefined}
      onMouseEnter={() => onPoint(id)}
      onFocus={() => onPoint(id)}
      onMouseLeave={() => onPoint()}
      onBlur={() => onPoint()}
    >
      <title>{told.filter(Boolean).join('. ')}</title>
      <g transform={`translate(${centre.x - BOX.width / 2} ${centre.y - BOX.height / 2})`}>
        {isFolded && [6, 3].map((offset) => <rect key={offset} {...BOX} x={offset} y={offset} rx={7} />)}
        <rect {...BOX} rx={7} />
        <svg width={BOX.width - PADDING / 2} height={BOX.height}>
          <text className="name" x={PADDING} y={20}>
            {shortened(job?.name ?? id)}
          </text>
          <text className="status" x={PADDING} y={37}>
            {job && tellState(job, box)}
          </text>
        </svg>
        {moreParents && (
          <text className="more" x={-12} y={12}>
            +
          </text>
        )}
        {moreDependents && (
          <text className="more" x={BOX.width + 3} y={12}>
            +
          </text>
        )}
      </g>
    </a>
  );
});

const Lines = memo(function Lines({ edges, className }: { edges: Edge[]; className?: string }): ReactNode {
  return (
    <g className={className}>
      {edges.map(({ points, condition }, at) => (
        <path key={at} className={`edge ${condition}`} d={pathOf(points) ?? undefined} />
      ))}
    </g>
  );
});

interface Props {
  boxes: Box[];
  jobs: Map<string, JobSummary>;
  /** The job whose page this is. */
  open: string;
  /** Shrinks to the panel, and does not scroll. */
  isFitted: boolean;
}

export function Graph({ boxes, jobs, open, isFitted }: Props): ReactNode {
  // States change far more often than what is folded.
  const shape = JSON.stringify(boxes.map(({ id, dependencies }) => ({ id, dependencies })));
  const { width, height, centres, edges } = useMemo(() => layOut(JSON.parse(shape) as Box[]), [shape]);
  const [pointed, setPointed] = useState<string>();
  const frame = useRef<HTMLDivElement>(null);
  useEffect(() => {
    const view = frame.current;
    const box = view?.querySelector('[aria-current=page]')?.getBoundingClientRect();
    if (!view || !box) return;
    const { left, top } = view.getBoundingClientRect();
    view.scrollBy(
      box.left - left - (view.clientWidth - box.width) / 2,
      box.top - top - (view.clientHeight - box.height) / 2,
    );
  }, [isFitted]);

  const tellWaits = ({ dependencies }: Box): string =>
    Object.entries(dependencies ?? {})
      .map(
        ([name, ids]) =>
          `${CONDITIONS[name as Condition]} ${formatList(ids.map((id) => jobs.get(id)?.name ?? id))}`,
      )
      .join('. ');
  return (
    <div className={`graph ${isFitted ? 'fitted' : ''}`} ref={frame}>
      <svg width={width} height={height} viewBox={`0 0 ${width} ${height}`}>
        <Lines edges={edges} />
        <Lines
          className="lit"
          edges={edges.filter(({ parent, dependent }) => pointed === parent || pointed === dependent)}
        />
        {boxes.map((box) => (
          <JobBox
            key={box.id}
            box={box}
            job={jobs.get(box.id)}
            centre={centres.get(box.id) as Point}
            waits={tellWaits(box)}
            isOpen={box.id === open}
            onPoint={setPointed}
          />
        ))}
      </svg>
    </div>
  );
}
