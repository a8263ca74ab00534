import { expect, it } from 'vitest';
import { RateLimiter } from './rate-limiter.js';

it('serves exactly the rate to each caller in each second', () => {
  let nowMs = 0;
  const rates = new RateLimiter({ elapsedMs: () => nowMs }, 3);
  for (; nowMs < 3000; nowMs += 1000) {
    for (const caller of 'aaabbb') rates.charge(caller);
    expect(() => rates.charge('a')).toThrow('over its 3 requests a second');
  }
});
