/**
 * Reads the jobs that a retry is decided on.
 *
 * Following dependents level by level would take a query for each job of a chain. So a cancelled job is also listed
 * under the job where its chain began, and one round finds all that one failure cancelled. The live state is always
 * read before the records, so that a job which ends meanwhile is seen twice, and not missed.
 */
import { LIMITS } from '#contracts';
import {
  originalOf,
  referencesOf,
  reject,
  unsuccessfulOf,
  upstreamOf,
  type Cluster,
  type Job,
  type KnownJob,
  type RetryFindings,
} from '#domain/cluster';
import { sees } from '../access/caller.js';
import type { Call } from '../call.js';
import { RetryRecords } from '../ledger/retry-records.js';

type LiveIndex = Map<string, string[]>;

function rootsOf(jobs: readonly KnownJob[]): string[] {
  return jobs.flatMap(({ cancellation }) => cancellation?.dependency?.root.job ?? []);
}

export class RetrySearch {
  readonly jobs = new Map<string, KnownJob>();
  /** The members of the lines that may run again. */
  readonly candidates = new Set<KnownJob>();
  private readonly lines = new Map<string, KnownJob[]>();
  private readonly records: RetryRecords;
  private liveRetries: LiveIndex | undefined;

  constructor(private readonly call: Call) {
    const { ports, readModel } = call.term;
    this.records = new RetryRecords(ports.store, readModel, call.caller.projects);
  }

  /** Gives the tasks to retry. All that their outcomes cancelled was cancelled by then, and so is found. */
  async run(ids: string[], withDownstream: boolean): Promise<RetryFindings['unsuccessful']> {
    const named = await this.readLines(ids);
    const { unsuccessful, liveDownstream } = await this.call.read((cluster) => ({
      unsuccessful: unsuccessfulOf(cluster, this.jobs, ids),
      liveDownstream: this.index(cluster, (job) => (job.tasks.ruledOut ? upstreamOf(job) : undefined)),
    }));
    for (const job of named) this.candidates.add(job);
    if (withDownstream && [...unsuccessful.values()].some(({ size }) => size > 0))
      await this.readDownstream(named, liveDownstream);
    const originals = [...this.candidates].filter(({ spec }) => !spec.retryOf);
    const parents = await this.readLines(referencesOf(originals.map(({ spec }) => spec)));
    // For naming the job to retry, where a parent stands in the way.
    await this.readLines(rootsOf(parents));
    return unsuccessful;
  }

  private async readDownstream(named: KnownJob[], live: LiveIndex): Promise<void> {
    const asked = new Set<string>();
    let lines = 0;
    for (let fresh = named; fresh.length > 0;) {
      const ids = [...new Set([...fresh.map(({ id }) => id), ...rootsOf(fresh)])].filter(
        (id) => !asked.has(id),
      );
      for (const id of ids) asked.add(id);
      const found = [...ids.flatMap((id) => live.get(id) ?? []), ...(await this.records.downstreamOf(ids))];
      fresh = (await this.readLines(found)).filter((job) => !this.candidates.has(job));
      for (const job of fresh) this.candidates.add(job);
      lines += fresh.filter(({ spec }) => !spec.retryOf).length;
      if (lines > LIMITS.retriedDownstream)
        reject(
          'too-large',
          `downstream: more than ${LIMITS.retriedDownstream} jobs were cancelled there; add --no-downstream, and submit them anew`,
        );
    }
  }

  /** Gives all the members of these jobs' lines. */
  private async readLines(ids: Iterable<string>): Promise<KnownJob[]> {
    const originals = [...new Set((await this.readJobs(ids)).map(originalOf))];
    const unread = originals.filter((id) => !this.lines.has(id));
    const live = (this.liveRetries ??= await this.call.read((cluster) =>
      this.index(cluster, ({ spec }) => spec.retryOf && [spec.retryOf.original]),
    ));
    const retries = [
      ...unread.flatMap((id) => live.get(id) ?? []),
      ...(await this.records.retriesOf(unread)),
    ];
    for (const id of unread) this.lines.set(id, []);
    for (const job of await this.readJobs([...unread, ...retries]))
      this.lines.get(originalOf(job))?.push(job);
    return originals.flatMap((id) => this.lines.get(id) ?? []);
  }

  /** Gives those that the caller sees. A live one is the state's own, and holds its last outcomes once it has ended. */
  private async readJobs(ids: Iterable<string>): Promise<KnownJob[]> {
    const { call, jobs } = this;
    const all = [...new Set(ids)];
    const unread = (): string[] => all.filter((id) => !jobs.has(id));
    if (unread().length > 0) {
      const live = await call.read((cluster) => unread().flatMap((id) => cluster.jobs.get(id) ?? []));
      for (const job of live) if (sees(call.caller, job)) jobs.set(job.id, job);
      for (const job of await this.records.jobs(unread())) jobs.set(job.id, job);
    }
    return all.flatMap((id) => jobs.get(id) ?? []);
  }

  /** One pass over the live jobs, however many are looked for. */
  private index({ jobs }: Cluster, keysOf: (job: Job) => Iterable<string> | undefined): LiveIndex {
    const index: LiveIndex = new Map();
    for (const job of jobs.values()) {
      const keys = keysOf(job);
      if (!keys || !sees(this.call.caller, job)) continue;
      for (const key of keys) if (!index.get(key)?.push(job.id)) index.set(key, [job.id]);
    }
    return index;
  }
}
