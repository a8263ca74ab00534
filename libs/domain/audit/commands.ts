import { LIMITS, type LedgerEvent } from '#contracts';
import type { Check, Complain } from './check.js';

/** A repeat is a client's retry, which comes soon. Remembering every key would make memory follow history. */
const KEYS_PER_GENERATION = 50_000;

/** A command's events are one run, and its idempotency key opens no second run. */
export class CommandsCheck implements Check {
  private recent = new Map<string, string>();
  private earlier = new Map<string, string>();
  private current: string | undefined;
  /** Keys belong to a token, whose name can be given to another. */
  private readonly tokens = new Map<string, string>();
  private readonly names = new Map<string, string>();

  see({ type, data, time, actor, cause }: LedgerEvent, complain: Complain): void {
    const key = cause.key === undefined ? undefined : `${this.tokens.get(actor) ?? actor} ${cause.key}`;
    const opens = key !== this.current || cause.command === 'job.submit';
    this.current = key;
    if (key !== undefined && opens) {
      const first = this.recent.get(key) ?? this.earlier.get(key);
      if (first && Date.parse(time) - Date.parse(first) < LIMITS.idempotencyWindowMs)
        complain(`${actor}'s command with the key ${cause.key} acted twice`);
      if (this.recent.size >= KEYS_PER_GENERATION) [this.earlier, this.recent] = [this.recent, new Map()];
      this.recent.set(key, time);
    }
    if (type === 'token.created') {
      this.tokens.set(data.grant.name, data.token);
      this.names.set(data.token, data.grant.name);
    } else if (type === 'token.revoked') {
      this.tokens.delete(this.names.get(data.token) ?? '');
      this.names.delete(data.token);
    }
  }
}
