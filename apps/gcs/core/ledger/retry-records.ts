// The records by which a retry finds ended jobs: the members of a line, and what was cancelled downstream of a job.
// A pipeline's graph finds a job's other dependents by them too.
import type { JobSpec, JobSummary } from '#contracts';
import {
  IndexRanges,
  referencesOf,
  upstreamOf,
  type Job,
  type JobOutcomes,
  type KnownJob,
} from '#domain/cluster';
import type { EventStore, FoundRecord, RecordFilter, StoredRecord } from '#runtime';

const RECORDS_PER_READ = 25_000;

/** A kind has one record at a position, and a job has many parents. So each parent has a kind of its own. */
const downstreamKind = (upstream: string): string => `downstream of ${upstream}`;
/** The states of such a record. The job where a chain of cancellations began need not be a parent. */
const UPSTREAM = {
  parent: 'parent',
  parentOfFailed: 'parent-of-failed',
  parentOfRuledOut: '',
  rootOfRuledOut: 'root',
};

export function retryRecordsOf(job: Job): StoredRecord[] {
  const { id, position, project, spec } = job;
  const { ruledOut, cancelled, failed } = job.tasks;
  if (!spec.retryOf && !spec.dependencies) return [];
  const row = { position, project, key: id, state: '', searchText: '', body: '' };
  const parents = referencesOf([spec]);
  const ofParent = UPSTREAM[ruledOut ? 'parentOfRuledOut' : failed.size > 0 ? 'parentOfFailed' : 'parent'];
  const records = Array.from(ruledOut ? upstreamOf(job) : parents, (id) => ({
    ...row,
    kind: downstreamKind(id),
    state: parents.has(id) ? ofParent : UPSTREAM.rootOfRuledOut,
  }));
  if (spec.retryOf) records.push({ ...row, kind: 'retry', key: spec.retryOf.original, body: id });
  // Otherwise the job's cancellation tells it.
  if (ruledOut && ruledOut.size < cancelled.size)
    records.push({ ...row, kind: 'ruled-out', body: ruledOut.encode() });
  return records;
}

/** The part of the read model that is needed here. */
interface EndedJobs {
  outcomes(ids: string[], projects: string[] | undefined): Promise<JobOutcomes[]>;
}

/** Reads within these projects. */
export class RetryRecords {
  constructor(
    private readonly store: EventStore,
    private readonly readModel: EndedJobs,
    private readonly projects: string[] | undefined,
  ) {}

  async retriesOf(originals: string[]): Promise<string[]> {
    return (await this.find(originals, { kind: 'retry', keys: originals })).map(({ body }) => body);
  }

  /** The jobs that had tasks ruled out, and have one of these upstream. */
  async downstreamOf(ids: string[]): Promise<string[]> {
    const states = [UPSTREAM.parentOfRuledOut, UPSTREAM.rootOfRuledOut];
    return (await this.find(ids, { kind: ids.map(downstreamKind), states })).map(({ key }) => key);
  }

  /** The oldest of the ended jobs that depend on this one. Each list has up to the limit. */
  async firstDependentsOf(
    id: string,
    bounds: Pick<RecordFilter, 'before' | 'limit'>,
  ): Promise<{ failed: string[]; all: string[] }> {
    const filter = { kind: downstreamKind(id), projects: this.projects, order: 'oldest', ...bounds } as const;
    const find = (...states: string[]): Promise<FoundRecord[]> =>
      this.store.findRecords({ states, ...filter });
    const all = await find(UPSTREAM.parent, UPSTREAM.parentOfFailed, UPSTREAM.parentOfRuledOut);
    const failed =
      all.length < bounds.limit
        ? all.filter(({ state }) => state === UPSTREAM.parentOfFailed)
        : await find(UPSTREAM.parentOfFailed);
    return { failed: failed.map(({ key }) => key), all: all.map(({ key }) => key) };
  }

  async jobs(ids: string[]): Promise<KnownJob[]> {
    if (ids.length === 0) return [];
    const bodies = async (kind: string): Promise<Map<string, string>> =>
      new Map((await this.find(ids, { kind, keys: ids })).map(({ key, body }) => [key, body]));
    const [summaries, specs, ruledOut] = [
      await bodies('job'),
      await bodies('spec'),
      await bodies('ruled-out'),
    ];
    return (await this.readModel.outcomes(ids, this.projects)).flatMap((job) => {
      const [summary, spec, some] = [summaries.get(job.id), specs.get(job.id), ruledOut.get(job.id)];
      if (summary === undefined || spec === undefined) return [];
      const { project, owner, account: unixAccount, held = false } = JSON.parse(summary) as JobSummary;
      const all = job.cancellation?.reason === 'dependency' ? job.tasks.cancelled : undefined;
      const tasks = { ...job.tasks, ruledOut: some === undefined ? all : IndexRanges.parse(some) };
      return { ...job, project, owner, unixAccount, held, spec: JSON.parse(spec) as JobSpec, tasks };
    });
  }

  /** A page may end among the records of one position, but those are all about one job. */
  private async find(
    sought: string[],
    filter: Pick<RecordFilter, 'kind' | 'keys' | 'states'>,
  ): Promise<FoundRecord[]> {
    const pages: FoundRecord[][] = [];
    const { projects } = this;
    for (let after = sought.length > 0 ? 0 : undefined; after !== undefined;) {
      const bounds = { after, projects, order: 'oldest', limit: RECORDS_PER_READ } as const;
      const page: FoundRecord[] = await this.store.findRecords({ ...filter, ...bounds });
      pages.push(page);
      after = page[RECORDS_PER_READ - 1]?.position;
    }
    return pages.flat();
  }
}
