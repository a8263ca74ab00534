import { sleep } from './clock.js';
import type { Host } from './host.js';

export interface RetryPolicy {
  /** The pause after the first failure. */
  delayMs: number;
  /** If given, the pause doubles with each further failure, up to this. */
  maxDelayMs?: number;
  /** How many failures share one length of pause, such as one for each address that is tried in turn. Default 1. */
  failuresPerDoubling?: number;
  /** Shortens each pause by up to half, at random, so that many callers do not come back together. */
  jitter?: boolean;
  /** Logged once for a run of failures, and again only if their cause changes. */
  warning?: string;
  /** This many failures in a row are usual, and are not logged. Default 0. */
  quietFailures?: number;
}

/** Counts failures in a row. For callers that are driven by callbacks; others use `retry` or `runUntil`. */
export class Backoff {
  private failures = 0;
  private loggedCause: string | undefined;

  constructor(
    private readonly host: Host,
    private readonly policy: RetryPolicy,
  ) {}

  /** Takes an error, or a cause in words. Returns how long to pause before the next try, in milliseconds. */
  failed(error: unknown): number {
    const { delayMs, maxDelayMs = delayMs, failuresPerDoubling = 1, jitter, quietFailures = 0 } = this.policy;
    if (this.failures >= quietFailures) this.warnOnce(error);
    const doublings = Math.floor(this.failures / failuresPerDoubling);
    this.failures++;
    const pauseMs = Math.min(delayMs * 2 ** doublings, maxDelayMs);
    return jitter ? pauseMs * (1 - this.randomFraction() / 2) : pauseMs;
  }

  succeeded(): void {
    this.failures = 0;
    this.loggedCause = undefined;
  }

  private warnOnce(error: unknown): void {
    const cause = String(error);
    if (this.policy.warning === undefined || cause === this.loggedCause) return;
    this.loggedCause = cause;
    this.host.log.warn(typeof error === 'string' ? { cause } : { err: error }, this.policy.warning);
  }

  private randomFraction(): number {
    return (parseInt(this.host.randomId(4), 36) % 1000) / 1000;
  }
}

/**
 * Calls `attempt` until it succeeds, or throws its last error once `retryIf` says no. That is asked both before and
 * after each pause, so nothing more is tried for a caller that has stopped meanwhile.
 */
export async function retry<T>(
  host: Host,
  policy: RetryPolicy & { retryIf(error: unknown): boolean },
  attempt: () => Promise<T>,
): Promise<T> {
  const backoff = new Backoff(host, policy);
  for (;;) {
    try {
      return await attempt();
    } catch (error) {
      if (!policy.retryIf(error)) throw error;
      await sleep(host.clock, backoff.failed(error));
      if (!policy.retryIf(error)) throw error;
    }
  }
}

/** Runs `step` again and again until `stopped`: at once after a success, and after a pause if it threw. */
export async function runUntil(
  host: Host,
  policy: RetryPolicy & { stopped(): boolean },
  step: () => Promise<void>,
): Promise<void> {
  const backoff = new Backoff(host, policy);
  while (!policy.stopped()) {
    try {
      await step();
      backoff.succeeded();
    } catch (error) {
      if (!policy.stopped()) await sleep(host.clock, backoff.failed(error));
    }
  }
}
