import { Inject, Injectable } from '@nestjs/common';
import { Histogram } from 'prom-client';
import { endReason, type EndedAttempt, type LedgerEvent } from '#contracts';
import { Metrics } from '#service';

/** An exit is told apart by its status. */
const OUTCOMES = ['SUCCEEDED', 'FAILED', ...endReason.options.filter((reason) => reason !== 'EXITED')];

function outcomeOf({ reason, exitCode }: EndedAttempt): string {
  if (reason !== 'EXITED') return reason;
  return exitCode === 0 ? 'SUCCEEDED' : 'FAILED';
}

/** What this process has committed while it led. */
@Injectable()
export class CommitMetrics {
  private readonly ended = new Map(OUTCOMES.map((outcome) => [outcome, 0]));
  private readonly durations: Histogram;

  constructor(@Inject(Metrics) metrics: Metrics) {
    metrics.counters('berth_attempts_ended_total', 'Attempts that have ended.', 'outcome', () => this.ended);
    this.durations = new Histogram({
      name: 'berth_gcs_commit_seconds',
      help: 'How long Postgres took to commit a batch of events.',
      buckets: [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5],
      registers: [metrics.registry],
    });
  }

  committed(events: LedgerEvent[], tookMs: number): void {
    this.durations.observe(tookMs / 1000);
    for (const { type, data } of events) {
      if (type !== 'attempt.ended') continue;
      const outcome = outcomeOf(data);
      this.ended.set(outcome, (this.ended.get(outcome) ?? 0) + 1);
    }
  }
}
