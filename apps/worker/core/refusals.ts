import type { RetryPolicy } from '#runtime';

/** For bytes that the cluster refuses. The first refusals are usual: a gateway may not know a new attempt yet. */
export function retryOfRefused(what: string): RetryPolicy {
  return {
    delayMs: 100,
    maxDelayMs: 5000,
    quietFailures: 2,
    warning: `the cluster refuses ${what}; trying again`,
  };
}
