import type { BerthClient } from '#client';
import type { EndedAttemptSummary } from '#contracts';

const POLL_MS = 1000;
const PAGE_ATTEMPTS = 500;

export interface AttemptListener {
  /** Of an attempt that is followed by another. Of a gang, only of the one that caused that. */
  onRerun?: (attempt: EndedAttemptSummary) => void;
  /** Of the attempt that ended its task for good. A gang has none. */
  onLastAttempt?: (attempt: EndedAttemptSummary) => void;
}

const hasFailed = ({ reason, exitCode }: EndedAttemptSummary): boolean =>
  reason !== 'EXITED' || exitCode !== 0;

/** When one member of a gang goes, the others often fail in turn or are stopped. Lower is nearer the root. */
function rankOf({ reason }: EndedAttemptSummary): number {
  return reason === 'GANG_STOPPED' ? 2 : reason === 'EXITED' ? 1 : 0;
}

/** Tells of a job's attempts as they end, each once. */
export class AttemptFeed {
  /** The first attempt whose node could not keep all its output. */
  firstLoss?: EndedAttemptSummary;
  private after?: number;
  private latest = Promise.resolve();
  private readonly leaving = new AbortController();
  /** A gang's attempts carry no verdict, so its rerun shows only when the next ones appear. */
  private gangFailure?: EndedAttemptSummary;

  constructor(
    private readonly client: Pick<BerthClient, 'query'>,
    private readonly job: string,
    private readonly listener: AttemptListener,
  ) {}

  /** Tells all that has happened up to now. */
  catchUp(): Promise<void> {
    return (this.latest = this.latest.then(() => this.read()));
  }

  /** Keeps up for as long as the work takes, and then stops for good. */
  async followDuring<T>(work: Promise<T>): Promise<T> {
    let timer: NodeJS.Timeout | undefined;
    const following = new Promise<never>((_, reject) => {
      const poll = (): void => void this.catchUp().then(() => timer?.refresh(), reject);
      timer = setTimeout(poll, POLL_MS);
    });
    try {
      return await Promise.race([work, following]);
    } finally {
      clearTimeout(timer);
      timer = undefined;
      this.leaving.abort();
    }
  }

  private async read(): Promise<void> {
    const options = { retryForMs: Infinity, signal: this.leaving.signal };
    for (;;) {
      const { ended, live, next } = await this.client.query(
        'job.attempts',
        { job: this.job, after: this.after, limit: PAGE_ATTEMPTS },
        options,
      );
      for (const attempt of ended) this.takeIn(attempt);
      this.after = ended.at(-1)?.position ?? this.after;
      if (next === undefined) return this.noticeGangRerun(live[0]?.number ?? 0);
    }
  }

  private takeIn(attempt: EndedAttemptSummary): void {
    const { verdict, reason, number } = attempt;
    if (attempt.lostOutputBytes) this.firstLoss ??= attempt;
    if (verdict && verdict.outcome !== 'REQUEUED') return this.listener.onLastAttempt?.(attempt);
    // It never started, and is not counted.
    if (reason === 'DECLINED') return;
    if (verdict) return this.listener.onRerun?.(attempt);
    this.noticeGangRerun(number);
    const { gangFailure } = this;
    if (hasFailed(attempt) && (!gangFailure || rankOf(attempt) < rankOf(gangFailure)))
      this.gangFailure = attempt;
  }

  private noticeGangRerun(number: number): void {
    if (!this.gangFailure || number <= this.gangFailure.number) return;
    this.listener.onRerun?.(this.gangFailure);
    this.gangFailure = undefined;
  }
}
