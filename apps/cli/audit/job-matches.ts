import {
  LISTED_CANDIDATES,
  numberedPrefix,
  type Candidate,
  type Candidates,
  type EventData,
} from '#contracts';
import { timeOf } from '#domain/cluster';
import type { Line } from './source.js';

/** Finds a job by name or prefix in a ledger that is being read, by the rules of `job.find`. An export has no index. */
export class JobMatches {
  /** The newest few of those with the name or number, and of those whose ids only start with it. */
  private readonly close: Candidate[] = [];
  private readonly loose: Candidate[] = [];
  private readonly prefix: string | undefined;

  constructor(private readonly reference: string) {
    this.prefix = numberedPrefix(reference);
  }

  see({ event }: Line): void {
    const { reference, prefix, close, loose } = this;
    if (event.type === 'job.submitted') {
      const { job: id, owner, spec } = event.data as EventData<'job.submitted'>;
      const isClose = spec.name === reference || (prefix !== undefined && id.startsWith(prefix));
      if (!isClose && !(reference && id.startsWith(reference))) return;
      const jobs = isClose ? close : loose;
      jobs.unshift({ id, name: spec.name, owner, state: 'PENDING', submittedAtMs: timeOf(event) });
      jobs.splice(LISTED_CANDIDATES + 1);
    } else if (event.type === 'job.ended' || event.type === 'attempt.placed') {
      const { job: id, state = 'RUNNING' } = event.data as Partial<EventData<'job.ended'>>;
      for (const job of [...close, ...loose]) if (job.id === id) job.state = state;
    }
  }

  candidates(): Candidates {
    const jobs = this.close.length > 0 ? this.close : this.loose;
    return { jobs: jobs.slice(0, LISTED_CANDIDATES), more: jobs.length > LISTED_CANDIDATES };
  }
}
