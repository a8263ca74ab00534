import {
  indexesOf,
  ledgerFormat,
  type EndedAttemptSummary,
  type GroupDetail,
  type JobDetail,
  type JobSummary,
  type LedgerEvent,
  type TaskCounts,
} from '#contracts';
import {
  IndexRanges,
  summarizeGroup,
  summarizeJob,
  timeOf,
  type Cluster,
  type Job,
  type JobOutcomes,
} from '#domain/cluster';
import type { EventStore, RecordFilter, RecordLookup, StoredRecord } from '#runtime';

export function searchTextOf({ id, name = '', commandLine }: JobSummary): string {
  return `${id}\n${name}\n${commandLine}`.toLowerCase();
}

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

/** The rows of the read model for what leaves the live state with this event. Call it before the event is applied. */
export function recordsOf(cluster: Cluster, event: LedgerEvent, text: string): StoredRecord[] {
  if (event.type === 'attempt.ended') {
    const { job: key, project, reason: state } = event.data;
    return [{ kind: 'attempt', position: event.position, key, project, state, searchText: '', body: text }];
  }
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
        searchText: searchTextOf(summary),
        body: JSON.stringify(summary),
      },
      { kind: 'spec', ...row, searchText: '', body: JSON.stringify(job.spec) },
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

const ATTEMPTS_PER_READ = 10_000;

type Filter = Omit<RecordFilter, 'kind'>;

/** What has left the live state. */
export class ReadModel {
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
    const found: JobOutcomes[] = [];
    for (const job of jobs) {
      const { id, position, retryOf, cancellation } = job;
      found.push({
        id,
        position,
        spec: { retryOf },
        cancellation,
        tasks: await this.tasksOf(job, stored.get(id)),
      });
    }
    return found;
  }

  group(name: string, projects: string[] | undefined): Promise<GroupDetail | undefined> {
    return this.latest('group', name, projects);
  }

  async attempts(filter: Filter): Promise<EndedAttemptSummary[]> {
    const records = await this.store.findRecords({ kind: 'attempt', ...filter });
    return records.map(({ position, body }) => {
      const event = ledgerFormat.decode({ position, text: body }) as LedgerEvent<'attempt.ended'>;
      return { ...event.data, position, recordedAtMs: timeOf(event) };
    });
  }

  private async tasksOf(job: JobSummary, stored: StoredOutcomes | undefined): Promise<JobOutcomes['tasks']> {
    const all = IndexRanges.of(indexesOf({ tasks: job.tasks.total, indexes: stored?.indexes }));
    if (stored)
      return {
        all,
        failed: IndexRanges.parse(stored.failed),
        cancelled: IndexRanges.parse(stored.cancelled),
      };
    const [shared, none] = [sharedStateOf(job.tasks), new IndexRanges()];
    if (shared)
      return {
        all,
        failed: shared === 'failed' ? all : none,
        cancelled: shared === 'cancelled' ? all : none,
      };
    // Release 0.1.0 stored no outcomes, but its attempts have their verdicts.
    const ended = { SUCCEEDED: new IndexRanges(), FAILED: new IndexRanges() };
    for (let after: number | undefined = 0; after !== undefined;) {
      const page = await this.attempts({ key: job.id, after, order: 'oldest', limit: ATTEMPTS_PER_READ });
      for (const { task, verdict } of page)
        if (verdict?.outcome === 'SUCCEEDED' || verdict?.outcome === 'FAILED')
          ended[verdict.outcome].add(task, task + 1);
      after = page[ATTEMPTS_PER_READ - 1]?.position;
    }
    return { all, failed: ended.FAILED, cancelled: all.without(ended.SUCCEEDED).without(ended.FAILED) };
  }

  private async latest<T>(kind: string, key: string, projects: string[] | undefined): Promise<T | undefined> {
    return (await this.find<T>(kind, { key, projects, order: 'newest', limit: 1 }))[0];
  }

  private async find<T>(kind: string, filter: Filter): Promise<T[]> {
    return (await this.store.findRecords({ kind, ...filter })).map(({ body }) => JSON.parse(body) as T);
  }
}
