import { BerthError, type Cursor, type LedgerEntry, type LedgerEvent, type Reply } from '#contracts';
import { drive, type Context } from '#domain/cluster';
import { chain, eventText, type Batch, type Log, type StoredRecord, type StoredReply } from '#runtime';
import type { PendingDecision } from './decision-queue.js';
import { recordsOf } from './read-model.js';

export function refusal(error: BerthError): Reply<never> {
  return { ok: false, error: error.toJSON() };
}

export const INTERNAL_ERROR = refusal(
  new BerthError('internal', 'the control store failed on this request; its log has the cause'),
);

/** A decision threw after some of its facts, so the state is unusable and nothing of its commit is stored. */
export class BrokenDecision extends Error {}

/** The next commit: what has been decided, and the replies that are held back until it is stored. */
export class PendingCommit implements Batch {
  readonly entries: LedgerEntry[] = [];
  readonly replies: StoredReply[] = [];
  readonly records: StoredRecord[] = [];
  readonly events: LedgerEvent[] = [];
  readonly answers: [PendingDecision, Reply][] = [];
  private readonly repliesByKey: Map<string, StoredReply>;

  constructor(
    public cursor: Cursor,
    private readonly context: Omit<Context, 'actor'>,
    stored: readonly StoredReply[],
    private readonly log: Log,
  ) {
    this.repliesByKey = new Map(stored.map((reply) => [reply.key, reply]));
  }

  /** Throws a `BrokenDecision`. */
  add(decision: PendingDecision): void {
    const before = this.entries.length;
    try {
      this.answers.push([decision, this.replyTo(decision)]);
    } catch (err) {
      this.log.error({ err, command: decision.cause.command }, 'a decision failed');
      if (this.entries.length === before) return void this.answers.push([decision, INTERNAL_ERROR]);
      decision.answer(INTERNAL_ERROR);
      throw new BrokenDecision(`${decision.cause.command} broke off halfway; reloading the state`);
    }
  }

  private replyTo(decision: PendingDecision): Reply {
    if (!decision.idempotency) return this.decide(decision);
    const first = this.repliesByKey.get(decision.idempotency.key);
    if (first?.digest === decision.idempotency.digest) return JSON.parse(first.reply) as Reply;
    if (first) return refusal(new BerthError('key-reused', 'key: was already used for a different command'));
    const reply = this.decide(decision);
    if (reply.ok || !reply.error.retryable) {
      const stored = { reply: JSON.stringify(reply), ...decision.idempotency, atMs: this.context.nowMs };
      this.repliesByKey.set(stored.key, stored);
      this.replies.push(stored);
    }
    return reply;
  }

  private decide(decision: PendingDecision): Reply {
    const context = { actor: decision.actor, ...this.context };
    const before = this.entries.length;
    try {
      const result = drive(context, decision.cause, decision.decide(context), this.record);
      return { ok: true, position: this.cursor.position, result };
    } catch (err) {
      if (this.entries.length === before && err instanceof BerthError) return refusal(err);
      throw err;
    }
  }

  private readonly record = (event: LedgerEvent): void => {
    const entry = chain(this.cursor, eventText(event));
    this.cursor = entry;
    this.entries.push(entry);
    this.events.push(event);
    this.records.push(...recordsOf(this.context.cluster, event, entry.text));
  };
}
