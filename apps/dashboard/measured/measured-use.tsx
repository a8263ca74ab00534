// What running tasks use. Their nodes are asked, so it is asked at intervals, and only for the present.
import type { UseQueryResult } from '@tanstack/react-query';
import type { ReactNode } from 'react';
import { counted, type Input, type JobSummary, type Result, type RunningTask } from '#contracts';
import { useSampled } from '../live/connection.js';
import { Choice } from '../parts/controls.js';
import { formatCount, formatUnits } from '../parts/format.js';
import { Badge } from '../parts/labels.js';
import { Panel } from '../parts/layout.js';
import { useCursor } from '../parts/pager.js';
import { Loaded } from '../parts/states.js';
import { useAt, useParameter } from '../shell/route.js';
import { gaugesOf, gaugesOfEnded, gpusOf, isIdle } from './gauges.js';
import { tellUnknown, Totals, UseTable } from './use-table.js';

const EVERY_MS = 5000;
/** Each of the tasks may be on a node of its own. */
const CLUSTER_EVERY_MS = 15_000;
const TASKS_AT_ONCE = 500;
const HOLDERS: [string, string][] = [
  ['', 'Idle'],
  ['all', 'All tasks'],
];

type Top = Result<'top'>;

/** Without a filter, nobody is asked. */
function useTop(filter: Input<'top'> | undefined, everyMs = EVERY_MS): UseQueryResult<Top> {
  const input = useAt() === undefined && filter && { ...filter, limit: TASKS_AT_ONCE };
  return useSampled<Top>(
    ['top', input],
    async (client, signal) => (input ? client.query('top', input, { signal }) : { tasks: [] }),
    everyMs,
  );
}

function IdleCount({ tasks }: { tasks: RunningTask[] }): ReactNode {
  const idle = gpusOf(tasks.filter(isIdle));
  return (
    idle > 0 && (
      <Badge state="PENDING">
        {formatUnits(idle)} of {formatUnits(gpusOf(tasks))} reserved GPUs idle
      </Badge>
    )
  );
}

function tellMeasured({ tasks, next }: Top): string {
  const [only, second] = tasks;
  if (only && !second) return tellUnknown(only) ?? 'Now';
  const unknown = tasks.filter(({ used }) => !used).length;
  const all =
    next === undefined
      ? counted(tasks.length, 'running task')
      : `the ${tasks.length} tasks that have run longest`;
  return `Now, ${all} together${unknown > 0 ? `, without ${unknown} that could not be measured` : ''}`;
}

interface Props {
  answer: UseQueryResult<Top>;
  of: 'job' | 'node';
  /** What else the panel has. */
  children?: ReactNode;
}

function MeasuredUse({ answer, of, children }: Props): ReactNode {
  const tasks = answer.data?.tasks ?? [];
  if (tasks.length === 0 && !answer.error && !children) return null;
  return (
    <Panel title="Measured use" tools={<IdleCount tasks={tasks} />}>
      <Loaded answer={answer}>
        {(top) => tasks.length > 0 && <Totals title={tellMeasured(top)} gauges={gaugesOf(tasks)} />}
      </Loaded>
      {children}
      {tasks.length > (of === 'job' ? 1 : 0) && <UseTable tasks={tasks} of={of} />}
    </Panel>
  );
}

export function JobUse({ job: { id, tasks, usage, gpuMillis } }: { job: JobSummary }): ReactNode {
  return (
    <MeasuredUse answer={useTop(tasks.running > 0 ? { jobs: [id] } : undefined)} of="job">
      {usage && (
        <Totals
          title={`For one task, from ${counted(usage.attempts, 'ended attempt')}: on average, and memory at most`}
          gauges={gaugesOfEnded(usage, gpuMillis)}
        />
      )}
    </MeasuredUse>
  );
}

export function NodeUse({ node }: { node: string }): ReactNode {
  return <MeasuredUse answer={useTop({ node })} of="node" />;
}

function tellBusy(tasks: RunningTask[]): string {
  const unknown = gpusOf(tasks.filter(({ used }) => used?.gpu?.utilizationPercent === undefined));
  const measured = gpusOf(tasks) - unknown;
  return [
    measured > 0 && `${formatUnits(measured)} busy`,
    unknown > 0 && `${formatUnits(unknown)} not measured`,
  ]
    .filter(Boolean)
    .join(', ');
}

/** The running tasks whose GPUs are idle, or all that hold any. Nothing, while none does. */
export function GpuUse(): ReactNode {
  const [shown, setShown] = useParameter('gpus');
  const { cursor, pager } = useCursor('holders');
  const answer = useTop({ withGpus: true, after: cursor }, CLUSTER_EVERY_MS);
  const { tasks = [], next } = answer.data ?? {};
  const isPart = cursor !== undefined || next !== undefined;
  if (tasks.length === 0 && !answer.error && !isPart) return null;
  const listed = shown ? tasks : tasks.filter(isIdle);
  const tools = (
    <>
      {tasks.some(isIdle) ? <IdleCount tasks={tasks} /> : tellBusy(tasks)}
      <Choice label="Tasks with GPUs" value={shown} onChange={setShown} options={HOLDERS} />
    </>
  );
  return (
    <Panel title="Use of reserved GPUs" tools={tools}>
      <Loaded answer={answer}>{() => listed.length > 0 && <UseTable tasks={listed} />}</Loaded>
      {isPart && (
        <div className="batches" role="group" aria-label="Tasks that are measured">
          <p className="muted">
            {formatCount(TASKS_AT_ONCE)} tasks are measured at a time, beginning with those that have run
            longest.
          </p>
          {pager(next)}
        </div>
      )}
    </Panel>
  );
}
