import {
  ledgerFormat,
  type EndedAttemptSummary,
  type GroupDetail,
  type JobDetail,
  type JobSummary,
  type LedgerEvent,
} from '#contracts';
import { summarizeGroup, summarizeJob, timeOf, type Cluster } from '#domain/cluster';
import type { EventStore, RecordFilter, StoredRecord } from '#runtime';

export function searchTextOf({ id, name = '', commandLine }: JobSummary): string {
  return `${id}\n${name}\n${commandLine}`.toLowerCase();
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
    // The spec is apart, so that a list of jobs does not read a thousand large ones.
    return [
      { kind: 'job', ...row, searchText: searchTextOf(summary), body: JSON.stringify(summary) },
      { kind: 'spec', ...row, searchText: '', body: JSON.stringify(job.spec) },
    ];
  }
  const group = event.type === 'group.removed' ? cluster.groups.get(event.data.group) : undefined;
  if (!group) return [];
  const bundles = group.bundles.map(({ demand }) => ({ demand, node: null, attempts: 0 }));
  const detail: GroupDetail = { bundles, ...summarizeGroup(group), state: 'REMOVED', placed: 0 };
  const row = { position: group.position, key: group.name, project: group.project, state: detail.state };
  return [{ kind: 'group', ...row, searchText: '', body: JSON.stringify(detail) }];
}

type Filter = Omit<RecordFilter, 'kind'>;

/** What has left the live state. */
export class ReadModel {
  constructor(private readonly store: EventStore) {}

  jobs(filter: Filter): Promise<JobSummary[]> {
    return this.find('job', filter);
  }

  async job(id: string, projects: string[] | undefined): Promise<JobDetail | undefined> {
    const [summary, spec] = await Promise.all([
      this.latest<JobSummary>('job', id, projects),
      this.latest<JobDetail['spec']>('spec', id, projects),
    ]);
    return summary && spec && { ...summary, spec };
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

  private async latest<T>(kind: string, key: string, projects: string[] | undefined): Promise<T | undefined> {
    return (await this.find<T>(kind, { key, projects, order: 'newest', limit: 1 }))[0];
  }

  private async find<T>(kind: string, filter: Filter): Promise<T[]> {
    return (await this.store.findRecords({ kind, ...filter })).map(({ body }) => JSON.parse(body) as T);
  }
}
