import {
  BerthError,
  edgesOf,
  LIMITS,
  type Dependencies,
  type EventData,
  type Fact,
  type JobSpec,
  type LedgerEvent,
} from '#contracts';
import { existing } from '../cluster/cluster.js';
import * as domain from '../cluster/index.js';
import { cancelJob } from '../cluster/jobs/end.js';
import type { Groups } from './groups.js';
import { pastTaskOf, type PastJob, type PastTask } from './history.js';
import type { MemoryLedger } from './memory-ledger.js';
import type { JobTracker } from './tracker.js';

const EVERY_INDEX = domain.IndexRanges.of([[0, LIMITS.taskIndex + 1]]);

/** The tasks that ended before the period are no longer part of a job, but others may still follow them. */
function asParent(job: domain.Job): domain.JobOutcomes {
  const { id, position, spec, cancellation, tasks } = job;
  const all = spec.retryOf ? tasks.all : EVERY_INDEX;
  return {
    id,
    position,
    spec,
    cancellation,
    tasks: { all, failed: tasks.failed, cancelled: tasks.cancelled },
  };
}

/** Stands in for those who submit jobs and change them. It knows each job by its id in the log, and in the replay. */
export class Jobs {
  /** By id in the replay. */
  readonly live = new Map<string, JobTracker>();
  /** By id in the log: those that are live, and those that others depend on. */
  private readonly known = new Map<string, domain.Job | 'refused'>();
  private readonly parents: ReadonlySet<string>;
  private arriving: JobTracker | undefined;

  constructor(
    private readonly ledger: MemoryLedger,
    private readonly groups: Groups,
    jobs: readonly PastJob[],
  ) {
    const parents = domain.referencesOf(jobs.map(({ spec }) => spec));
    for (const { spec } of jobs) if (spec.retryOf) parents.add(spec.retryOf.original);
    this.parents = parents;
  }

  pastOf(job: string, task: number): PastTask {
    return pastTaskOf(existing(this.live, job).past, task);
  }

  submit(tracker: JobTracker, changes?: Partial<JobSpec>): void {
    const { id, project, spec: asked } = tracker.past;
    const parents = new Map<string, domain.JobOutcomes>();
    const dependencies = asked.dependencies && this.dependenciesOf(asked.dependencies, parents);
    if (dependencies === 'refused') return this.refuse(tracker, 'it depends on a job that was refused');
    const original = asked.retryOf && this.jobOf(asked.retryOf.original);
    const retryOf = asked.retryOf && original && { ...asked.retryOf, original: original.id };
    const spec = { ...asked, dependencies, retryOf, ...changes };
    this.arriving = tracker;
    try {
      const { cluster } = this.ledger;
      const job = cluster.jobs.get(
        this.ledger.decide((context) => domain.submitJob(context, project, { spec }, parents)),
      );
      if (job) this.known.set(id, job);
    } catch (error) {
      if (!(error instanceof BerthError)) throw error;
      this.refuse(tracker, `it was refused: ${error.message}`);
    }
  }

  see(event: LedgerEvent): void {
    const { type, data } = event;
    if (!('job' in data) || data.job === undefined) return;
    if (type === 'job.submitted') this.live.set(data.job, this.arriving as JobTracker);
    const tracker = this.live.get(data.job);
    tracker?.see(event);
    if (!tracker || type !== 'job.ended') return;
    const { id, spec } = tracker.past;
    this.live.delete(data.job);
    if (this.parents.has(id)) this.known.set(id, existing(this.ledger.cluster.jobs, data.job));
    else this.known.delete(id);
    if (spec.group !== undefined) this.groups.jobGone(spec.group);
  }

  /** Does to the job what was really done to it, as far as that still applies. */
  change(logId: string, { type, data }: Fact): void {
    const job = this.jobOf(logId);
    if (!job || !this.live.has(job.id) || job.cancelPosition !== undefined) return;
    const { ledger } = this;
    if (type === 'job.held') ledger.decide(() => domain.holdJob(job));
    else if (type === 'job.released') ledger.decide(() => domain.releaseJob(job));
    else if (type === 'job.updated') this.update(job, data);
    else if (type === 'job.cancelling')
      ledger.decide((context) => cancelJob(context, job, { reason: data.reason }));
    else if (type === 'task.cancelling')
      ledger.decide((context) =>
        cancelJob(context, job, { reason: data.reason, tasks: domain.IndexRanges.parse(data.tasks) }),
      );
  }

  /** The scenario's projects may refuse what the real ones allowed, and the job then stays as it is. */
  private update({ id: job, project }: domain.Job, changes: EventData<'job.updated'>): void {
    const { tree } = this.ledger.cluster.shares;
    try {
      if (changes.priority !== undefined) tree.checkPriority(project, changes.priority);
      if (changes.timeoutMs !== undefined) tree.checkTimeout(project, changes.timeoutMs || Infinity);
    } catch (error) {
      if (error instanceof BerthError) return;
      throw error;
    }
    this.ledger.record({ type: 'job.updated', data: { ...changes, job } });
  }

  private jobOf(logId: string): domain.Job | undefined {
    const job = this.known.get(logId);
    return job === 'refused' ? undefined : job;
  }

  /** A parent that the history lacks has ended before it, and holds nothing back. */
  private dependenciesOf(
    asked: Dependencies,
    parents: Map<string, domain.JobOutcomes>,
  ): Dependencies | 'refused' | undefined {
    const dependencies: Dependencies = {};
    for (const [name, logId] of edgesOf(asked)) {
      const parent = this.known.get(logId);
      if (parent === 'refused') return parent;
      if (!parent) continue;
      parents.set(parent.id, asParent(parent));
      (dependencies[name] ??= []).push(parent.id);
    }
    return parents.size > 0 ? dependencies : undefined;
  }

  private refuse(tracker: JobTracker, why: string): void {
    const { id, spec } = tracker.past;
    tracker.close(why);
    if (this.parents.has(id)) this.known.set(id, 'refused');
    if (spec.group !== undefined) this.groups.jobGone(spec.group);
  }
}
