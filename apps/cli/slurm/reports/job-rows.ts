// Slurm's view of jobs: a row for each job, for each task of an array, and for all the tasks of an array that wait.
import {
  hasEnded,
  type BerthClient,
  type JobDetail,
  type JobSummary,
  type QueuedJob,
  type TaskSummary,
} from '#client';
import { countIndexes, formatIndexes, numberOfJob, parseIndexes, type IndexRange } from '#contracts';
import { limitRequests, type Target } from '../job-ids.js';
import { outcomeOf, WAITS, type Ending } from './job-states.js';

export interface JobRow {
  job: Pick<QueuedJob, 'id' | 'name' | 'project' | 'owner' | 'submittedAtMs'> & Partial<QueuedJob>;
  /** Of an array: one task, or those that wait. */
  index?: number;
  waiting?: IndexRange[];
  serial?: number;
  state: string;
  reason: string;
  nodes: string[];
  nodeCount: number;
  attempts?: number;
  startedAtMs?: number;
  endedAtMs?: number;
  ending?: Ending;
  /** These are there only if they were asked for. */
  tasks?: TaskSummary[];
  spec?: JobDetail['spec'];
}

/** What it costs a request for each job to know. */
export type Detail = 'spec' | 'tasks';

export function idOf({ job, index, waiting }: JobRow): string {
  if (!waiting) return index === undefined ? String(numberOfJob(job.id)) : `${numberOfJob(job.id)}_${index}`;
  return `${numberOfJob(job.id)}_[${formatIndexes(waiting)}${job.maxRunning ? `%${job.maxRunning}` : ''}]`;
}

function runningRow(job: QueuedJob, members: NonNullable<QueuedJob['running']>): JobRow {
  const [first] = members;
  return {
    job,
    ...(job.shape === 'array' && { index: first?.task, serial: first?.serial }),
    state: members.some(({ stopping, released }) => stopping ?? released) ? 'COMPLETING' : 'RUNNING',
    reason: 'None',
    nodes: members.map(({ node }) => node),
    nodeCount: members.length,
    attempts: first?.number,
    startedAtMs: first?.startedAtMs,
  };
}

function addQueued(rows: JobRow[], job: QueuedJob): void {
  const { shape, waiting, waitsFor, running = [] } = job;
  const last = rows.at(-1);
  if (shape === 'array') for (const task of running) rows.push(runningRow(job, [task]));
  else if (running.length > 0 && last?.job.id === job.id)
    last.nodeCount = last.nodes.push(...running.map(({ node }) => node));
  else if (running.length > 0) rows.push(runningRow(job, running));
  if (waiting !== undefined) {
    const ranges = shape && parseIndexes(waiting);
    const nodeCount = ranges && shape === 'gang' ? countIndexes(ranges) : 1;
    const reason = waitsFor ? WAITS[waitsFor] : 'Resources';
    rows.push({
      job,
      waiting: shape === 'array' ? ranges : undefined,
      state: 'PENDING',
      reason,
      nodes: [],
      nodeCount,
    });
  }
}

/** What waits or runs, oldest first. */
export async function queuedRows(
  client: BerthClient,
  filter: { owner?: string; jobs?: string[] },
): Promise<JobRow[]> {
  const rows: JobRow[] = [];
  const ids = filter.jobs && new Set(filter.jobs);
  const jobs = ids && ids.size <= 1000 ? [...ids] : undefined;
  if (ids?.size === 0) return rows;
  for await (const page of client.queue({ owner: filter.owner, jobs }))
    for (const job of page) if (ids?.has(job.id) ?? true) addQueued(rows, job);
  return rows;
}

/** A row for each of its tasks that has ended, or for itself if it is no array. */
async function endedRows(
  client: BerthClient,
  summary: JobSummary,
  details: ReadonlySet<Detail>,
  indexes?: string,
): Promise<JobRow[]> {
  const { id, name, project, owner, submittedAtMs, state, tasks: counts, failure } = summary;
  const job = { id, name, project, owner, submittedAtMs };
  const isArray = summary.shape ? summary.shape === 'array' : counts.total > 1;
  if (isArray ? counts.waiting + counts.running === counts.total : !hasEnded(summary)) return [];
  const tasks: TaskSummary[] = [];
  if (isArray || details.has('tasks'))
    for await (const task of client.tasks(id, {
      states: ['SUCCEEDED', 'FAILED', 'CANCELLED'],
      tasks: isArray ? indexes : undefined,
      limit: 1000,
    }))
      tasks.push(task);
  const rowOf = (some: TaskSummary[]): Omit<JobRow, 'state' | 'reason'> => ({
    job,
    tasks: some,
    nodes: some.flatMap(({ node }) => node ?? []),
    nodeCount: isArray ? 1 : counts.total,
    attempts: some[0]?.attempts,
    startedAtMs: some[0]?.startedAtMs,
    endedAtMs: some[0]?.endedAtMs ?? some[0]?.cancellation?.atMs ?? summary.endedAtMs,
  });
  if (!isArray) return [{ ...rowOf(tasks), ...outcomeOf(state, failure ?? tasks[0]) }];
  return tasks.map((task) => ({ ...rowOf([task]), index: task.index, ...outcomeOf(task.state, task) }));
}

/** Keeps only the tasks that are named. */
function narrowed(row: JobRow, wanted: IndexRange[]): JobRow[] {
  const { index, waiting } = row;
  if (!waiting)
    return wanted.some(([start, end]) => index !== undefined && index >= start && index < end) ? [row] : [];
  const common = waiting.flatMap(([start, end]) =>
    wanted.map(([from, to]) => [Math.max(start, from), Math.min(end, to)] as const),
  );
  const left = common.filter(([start, end]) => start < end);
  if (countIndexes(left) === 1) return [{ ...row, waiting: undefined, index: left[0]?.[0] }];
  return left.length > 0 ? [{ ...row, waiting: left }] : [];
}

/** A row for each task that waits. */
export function* expanded(rows: Iterable<JobRow>): Generator<JobRow> {
  for (const row of rows) {
    if (!row.waiting) yield row;
    for (const [start, end] of row.waiting ?? [])
      for (let index = start; index < end; index++) yield { ...row, waiting: undefined, index };
  }
}

/** A task that has ended since the queue was read is in both, and its end counts. */
function merged(queued: JobRow[], ended: JobRow[]): JobRow[] {
  if (ended.length === 0) return queued;
  const ids = new Set(ended.map(idOf));
  const rows = [...ended, ...queued.filter((row) => !ids.has(idOf(row)))];
  const placeOf = ({ index }: JobRow): number => index ?? Number.MAX_SAFE_INTEGER;
  return rows.sort((a, b) => numberOfJob(a.job.id) - numberOfJob(b.job.id) || placeOf(a) - placeOf(b));
}

/** The rows of these jobs or tasks, live or ended. */
export async function rowsOfTargets(
  client: BerthClient,
  targets: readonly Target[],
  details?: ReadonlySet<Detail>,
): Promise<JobRow[]> {
  const named = new Map<string, (string | undefined)[]>();
  for (const { job, tasks } of targets) named.set(job, [...(named.get(job) ?? []), tasks]);
  const wanted = new Map(
    [...named].flatMap(([job, all]) => (all.includes(undefined) ? [] : [[job, all.join()] as const])),
  );
  const queued = await queuedRows(client, { jobs: [...named.keys()] });
  const endedOf = async (job: string): Promise<JobRow[]> =>
    details
      ? endedRows(client, await client.query('job.get', { job }), details, wanted.get(job)).catch(
          noneIfInvalid,
        )
      : [];
  const ended = await Promise.all([...named.keys()].map((job) => limitRequests(() => endedOf(job))));
  const ranges = new Map([...wanted].map(([job, indexes]) => [job, parseIndexes(indexes)]));
  const narrow = (rows: JobRow[]): JobRow[] =>
    rows.flatMap((row) => (ranges.has(row.job.id) ? narrowed(row, ranges.get(row.job.id) ?? []) : row));
  return merged(narrow(queued), narrow(ended.flat()));
}

/** The job has none of the tasks that were named. */
function noneIfInvalid(error: NodeJS.ErrnoException): JobRow[] {
  if (error.code !== 'invalid') throw error;
  return [];
}

/** The rows of all that waits or runs, and of what has ended since a time. */
export async function rowsSince(
  client: BerthClient,
  filter: { owner?: string; name?: string; sinceMs: number },
  details: ReadonlySet<Detail>,
): Promise<JobRow[]> {
  const queued = await queuedRows(client, { owner: filter.owner });
  const arrays = queued.filter(({ job }) => job.shape === 'array' && job.name === (filter.name ?? job.name));
  const found = new Map(
    (await client.describeJobs([...new Set(arrays.map(({ job }) => job.id))])).map((job) => [job.id, job]),
  );
  for await (const job of client.jobs({
    ...filter,
    states: ['SUCCEEDED', 'FAILED', 'CANCELLED'],
    limit: 1000,
  }))
    found.set(job.id, job);
  const jobs = [...found.values()];
  const ended = await Promise.all(jobs.map((job) => limitRequests(() => endedRows(client, job, details))));
  return merged(queued, ended.flat()).filter(({ endedAtMs = Infinity }) => endedAtMs >= filter.sinceMs);
}

/** Gives each row its job's spec. A row from the queue has the rest already. */
export async function addSpecs(client: BerthClient, rows: readonly JobRow[]): Promise<void> {
  const ids = [...new Set(rows.map(({ job }) => job.id))];
  const jobs = await Promise.all(ids.map((job) => limitRequests(() => client.query('job.get', { job }))));
  const specs = new Map(jobs.map(({ id, spec }) => [id, spec]));
  for (const row of rows) {
    const { demand, priority, timeoutMs } = (row.spec = specs.get(row.job.id)) ?? {};
    row.job = { ...row.job, demand, priority, timeoutMs };
  }
}
