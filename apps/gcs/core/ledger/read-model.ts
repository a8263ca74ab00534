import { LRUCache } from 'lru-cache';
import {
  indexesOf,
  searchTextOf,
  type EndedAttemptSummary,
  type GroupDetail,
  type JobDetail,
  type JobSummary,
  type LedgerEvent,
  type TaskCounts,
} from '#contracts';
import {
  IndexRanges,
  statesOfEnded,
  summarizeGroup,
  summarizeJob,
  timeOf,
  type Cluster,
  type Job,
  type JobOutcomes,
  type TaskStates,
} from '#domain/cluster';
import type { EventStore, RecordFilter, RecordLookup, StoredRecord } from '#runtime';
import { retryRecordsOf } from './retry-records.js';
import { attemptIn, attemptRecordOf, cancellationRecordOf } from './task-records.js';

/** An `outcomes` record. A job has one only if its counts do not tell which task ended how. */
interface StoredOutcomes {
  indexes?: string;
  failed: string;
  cancelled: string;
}

/** Of a job whose tasks all ended alike, the state that they are in. */
function sharedStateOf({ total, ...counts }: TaskCounts): keyof TaskCounts | undefined {
  return (['succeeded', 'failed', 'cancelled'] as const).find((state) => counts[state] === total);
}

function storedOutcomesOf({ spec: { indexes }, tasks }: Job): StoredOutcomes | undefined {
  if (indexes === undefined && sharedStateOf(tasks.counts())) return undefined;
  return { indexes, failed: tasks.failed.encode(), cancelled: tasks.cancelled.encode() };
}

function tasksOf({ tasks }: JobSummary, stored: StoredOutcomes | undefined): JobOutcomes['tasks'] {
  const all = IndexRanges.of(indexesOf({ tasks: tasks.total, indexes: stored?.indexes }));
  const setOf = (state: 'failed' | 'cancelled'): IndexRanges =>
    sharedStateOf(tasks) === state ? all : IndexRanges.parse(stored?.[state]);
  return { all, failed: setOf('failed'), cancelled: setOf('cancelled') };
}

/** The rows of the read model for what leaves the live state with this event. Call it before the event is applied. */
export function recordsOf(cluster: Cluster, event: LedgerEvent): StoredRecord[] {
  if (event.type === 'attempt.ended') return [attemptRecordOf(event)];
  if (event.type === 'task.cancelling') return [cancellationRecordOf(event)];
  if (event.type === 'job.ended') {
    const job = cluster.jobs.get(event.data.job);
    if (!job) return [];
    const summary = { endedAtMs: timeOf(event), ...summarizeJob(job), state: event.data.state };
    const row = { position: job.position, key: job.id, project: job.project, state: summary.state };
    const { name, owner, group } = summary;
    const outcomes = storedOutcomesOf(job);
    // The spec is apart, so that a list of jobs does not read a thousand large ones.
    return [
      {
        kind: 'job',
        ...row,
        name,
        owner,
        group,
        searchText: searchTextOf(job.id, job.spec),
        body: JSON.stringify(summary),
      },
      { kind: 'spec', ...row, searchText: '', body: JSON.stringify(job.spec) },
      ...retryRecordsOf(job),
      ...(outcomes ? [{ kind: 'outcomes', ...row, searchText: '', body: JSON.stringify(outcomes) }] : []),
    ];
  }
  const group = event.type === 'group.removed' ? cluster.groups.get(event.data.group) : undefined;
  if (!group) return [];
  const bundles = group.bundles.map(({ demand }) => ({ demand, node: null, attempts: 0 }));
  const detail: GroupDetail = { bundles, ...summarizeGroup(group), state: 'REMOVED', placed: 0 };
  const row = { position: group.position, key: group.name, project: group.project, state: detail.state };
  return [{ kind: 'group', ...row, searchText: '', body: JSON.stringify(detail) }];
}

const REMEMBERED_JOBS = 4;

interface EndedTasks extends Pick<JobOutcomes, 'cancellation'> {
  all: IndexRanges;
  states: TaskStates;
}

type Filter = Omit<RecordFilter, 'kind'>;

/** What has left the live state. */
export class ReadModel {
  private readonly listed = new LRUCache<string, EndedTasks>({ max: REMEMBERED_JOBS });

  constructor(private readonly store: EventStore) {}

  jobs(filter: Filter): Promise<JobSummary[]> {
    return this.find('job', filter);
  }

  /** By the value that found them. */
  async jobsOfEach(lookup: Omit<RecordLookup, 'kind'>): Promise<Map<string, JobSummary[]>> {
    const found = new Map<string, JobSummary[]>(lookup.values.map((value) => [value, []]));
    if (found.size === 0) return found;
    for (const { value, body } of await this.store.lookUpRecords({ kind: 'job', ...lookup }))
      found.get(value)?.push(JSON.parse(body) as JobSummary);
    return found;
  }

  async job(id: string, projects: string[] | undefined): Promise<JobDetail | undefined> {
    const [summary, spec] = await Promise.all([
      this.latest<JobSummary>('job', id, projects),
      this.latest<JobDetail['spec']>('spec', id, projects),
    ]);
    return summary && spec && { ...summary, spec };
  }

  /** Of those jobs that have ended, and are in these projects. */
  async outcomes(ids: string[], projects: string[] | undefined): Promise<JobOutcomes[]> {
    if (ids.length === 0) return [];
    const filter = { keys: ids, projects, order: 'oldest', limit: ids.length } as const;
    const jobs = await this.jobs(filter);
    const records = await this.store.findRecords({ kind: 'outcomes', ...filter });
    const stored = new Map(records.map(({ key, body }) => [key, JSON.parse(body) as StoredOutcomes]));
    return jobs.map((job) => {
      const { id, position, retryOf, cancellation } = job;
      return { id, position, spec: { retryOf }, cancellation, tasks: tasksOf(job, stored.get(id)) };
    });
  }

  /** Of a job that has ended. The last few are remembered, so that scattered outcomes are not parsed for every page. */
  async taskStates(id: string, projects: string[] | undefined): Promise<EndedTasks | undefined> {
    const key = JSON.stringify([id, projects]);
    const known = this.listed.get(key);
    if (known) return known;
    const [job] = await this.outcomes([id], projects);
    if (!job) return undefined;
    const ended = { all: job.tasks.all, states: statesOfEnded(job.tasks), cancellation: job.cancellation };
    this.listed.set(key, ended);
    return ended;
  }

  /** The last removed group of this name that was created before a position. */
  async group(
    name: string,
    projects: string[] | undefined,
    before: number,
  ): Promise<GroupDetail | undefined> {
    return (
      await this.find<GroupDetail>('group', { key: name, projects, before, order: 'newest', limit: 1 })
    )[0];
  }

  async attempts(filter: Filter): Promise<EndedAttemptSummary[]> {
    return (await this.store.findRecords({ kind: 'attempt', ...filter })).map(attemptIn);
  }

  private async latest<T>(kind: string, key: string, projects: string[] | undefined): Promise<T | undefined> {
    return (await this.find<T>(kind, { key, projects, order: 'newest', limit: 1 }))[0];
  }

  private async find<T>(kind: string, filter: Filter): Promise<T[]> {
    return (await this.store.findRecords({ kind, ...filter })).map(({ body }) => JSON.parse(body) as T);
  }
}
