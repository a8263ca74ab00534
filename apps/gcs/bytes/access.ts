import { LRUCache } from 'lru-cache';
import { resultOf, type Reply } from '#contracts';

/** A session can expire. A change to a token and the end of a job are told at once. */
const TRUSTED_MS = 5000;
const REMEMBERED_JOBS = 10_000;

/** What the core says of one token and one job. */
export interface JobAccess {
  caller: { actor: string; role: string; account?: string; session?: string };
  job: {
    id: string;
    owner: string;
    unixAccount: string | undefined;
    live: boolean;
    attached: boolean;
    stdin: boolean;
    pty: boolean;
    /** The digest of its table. */
    parameters?: string;
  };
}

/** Asks the core who may reach a job's bytes, once for many packets. */
export class Access {
  private readonly byJob = new LRUCache<string, Map<string, Promise<JobAccess>>>({
    max: REMEMBERED_JOBS,
    ttl: TRUSTED_MS,
  });

  constructor(private readonly ask: (token: string, job: string) => Promise<Reply<JobAccess>>) {}

  /** Throws what `job.get` would. */
  to(job: string, token: string): Promise<JobAccess> {
    const byToken = this.byJob.get(job) ?? new Map<string, Promise<JobAccess>>();
    const known = byToken.get(token);
    if (known) return known;
    // The question is kept, and not its answer, so that what is forgotten meanwhile stays forgotten.
    const asked = this.ask(token, job).then(resultOf);
    this.byJob.set(job, byToken.set(token, asked));
    asked.catch(() => byToken.delete(token));
    return asked;
  }

  forget(job: string): void {
    this.byJob.delete(job);
  }

  forgetAll(): void {
    this.byJob.clear();
  }
}
