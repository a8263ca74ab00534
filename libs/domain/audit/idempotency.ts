import { LRUCache } from 'lru-cache';
import { LIMITS, type LedgerEvent } from '#contracts';
import { Check } from './check.js';

/** A repeat is a client's retry, which comes soon. Remembering every key would make memory follow history. */
const KEPT_KEYS = 50_000;

/** A command's events are one run, and its idempotency key opens no second run. */
export class IdempotencyCheck extends Check {
  private readonly timesByKey = new LRUCache<string, string>({ max: KEPT_KEYS });
  private currentKey: string | undefined;
  /** Keys belong to a token, whose name can be given to another. */
  private readonly tokensByName = new Map<string, string>();
  private readonly namesByToken = new Map<string, string>();

  see({ type, data, time, actor, cause }: LedgerEvent): void {
    const key = cause.key === undefined ? undefined : `${this.tokensByName.get(actor) ?? actor} ${cause.key}`;
    // A submission is of one job, so another under the same key is a new run even if it comes next.
    const opensRun = key !== this.currentKey || (cause.command === 'job.submit' && type === 'job.submitted');
    this.currentKey = key;
    if (key !== undefined && opensRun) {
      const earlier = this.timesByKey.get(key);
      if (earlier && Date.parse(time) - Date.parse(earlier) < LIMITS.idempotencyWindowMs)
        this.report(`${actor}'s command with the key ${cause.key} acted twice`);
      this.timesByKey.set(key, time);
    }
    if (type === 'token.created') {
      this.tokensByName.set(data.grant.name, data.token);
      this.namesByToken.set(data.token, data.grant.name);
    } else if (type === 'token.revoked') {
      this.tokensByName.delete(this.namesByToken.get(data.token) ?? '');
      this.namesByToken.delete(data.token);
    }
  }
}
