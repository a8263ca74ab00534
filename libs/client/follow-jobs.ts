/**
 * Following many jobs. A wait for each would cost a request for each, again and again. So this reads how they all
 * stand once, and from then on only the ledger's events, and asks about no job until an event says that it has ended.
 */
import {
  BerthError,
  LIMITS,
  parseEvent,
  type Cursor,
  type Input,
  type JobSummary,
  type QueryName,
  type Result,
} from '#contracts';
import { patient, WAIT_MS } from './follow.js';
import { pause, type CallOptions } from './transport.js';

/** On a busy cluster every commit would wake the reader. */
const PACE_MS = 100;

interface QueryServer {
  query<N extends QueryName>(name: N, input: Input<N>, options?: CallOptions): Promise<Result<N>>;
}

/** `started` is told once for a job, and not at all if it ends before it is seen to run. */
export type JobChange = { type: 'started'; id: string } | { type: 'ended'; id: string; job: JobSummary };

export function hasEnded(job: Pick<JobSummary, 'state'>): boolean {
  return job.state !== 'PENDING' && job.state !== 'RUNNING';
}

export async function describeJobs(
  server: QueryServer,
  ids: readonly string[],
  options?: CallOptions,
): Promise<JobSummary[]> {
  const found: JobSummary[] = [];
  while (found.length < ids.length) {
    const jobs = ids.slice(found.length, found.length + LIMITS.describedJobs);
    found.push(...(await server.query('job.describe', { jobs }, options)).jobs);
  }
  return found;
}

export class JobFollower {
  private readonly unfinished: Set<string>;
  private readonly started = new Set<string>();
  private readonly options: CallOptions;

  constructor(
    private readonly server: QueryServer,
    ids: Iterable<string>,
    options: CallOptions,
  ) {
    this.unfinished = new Set(ids);
    this.options = patient({ ...options, follow: true });
  }

  async *changes(): AsyncGenerator<JobChange> {
    while (this.unfinished.size > 0) {
      // The head comes first, so that a job which ends between the two reads is seen twice, and not missed.
      const { head } = await this.server.query('events.list', { limit: 1 }, this.options);
      for (const job of await describeJobs(this.server, [...this.unfinished], this.options))
        yield* job.state === 'RUNNING' ? this.start(job.id) : this.end(job);
      try {
        yield* this.changesAfter(head);
      } catch (error) {
        // The ledger was restored from a backup, and the jobs may stand otherwise in it.
        if (!(error instanceof BerthError) || error.code !== 'diverged') throw error;
      }
    }
  }

  private async *changesAfter(cursor: Cursor): AsyncGenerator<JobChange> {
    const { server, unfinished, started, options } = this;
    while (unfinished.size > 0) {
      const types = ['job.ended', ...(started.size < unfinished.size ? ['attempt.started'] : [])];
      const input = { after: cursor.position, hash: cursor.hash, types, waitMs: WAIT_MS };
      const { entries, next, head } = await server.query('events.list', input, options);
      const events = entries
        .map((entry) => parseEvent(entry))
        .map(({ type, data }) => ({ type, id: (data as { job: string }).job }))
        .filter(({ id }) => unfinished.has(id));
      const endedIds = events.flatMap(({ type, id }) => (type === 'job.ended' ? id : []));
      const ended = new Map((await describeJobs(server, endedIds, options)).map((job) => [job.id, job]));
      for (const { type, id } of events) {
        const job = type === 'job.ended' && ended.get(id);
        yield* job ? this.end(job) : this.start(id);
      }
      cursor = next;
      if (unfinished.size > 0 && next.position === head.position) await pause(PACE_MS, options.signal);
    }
  }

  private *start(id: string): Generator<JobChange> {
    if (this.started.has(id)) return;
    this.started.add(id);
    yield { type: 'started', id };
  }

  private *end(job: JobSummary): Generator<JobChange> {
    if (!hasEnded(job)) return;
    this.unfinished.delete(job.id);
    this.started.delete(job.id);
    yield { type: 'ended', id: job.id, job };
  }
}
