import { BerthError, refusal, type Cursor, type LedgerEntry, type LedgerEvent, type Reply } from '#contracts';
import { drive, type Context, type Decision } from '#domain/cluster';
import { chain, eventText, type Batch, type Log, type StoredRecord, type StoredReply } from '#runtime';
import type { PendingDecision } from './decision-queue.js';
import { recordsOf } from './read-model.js';

export const INTERNAL_ERROR = refusal(
  new BerthError('internal', 'the control store failed on this request; its log has the cause'),
);

/** A decision pauses after this many events, or this much of their text. */
const SLICE_EVENTS = 256;
const SLICE_LENGTH = 2 ** 20;

/** Work that yields wherever the thread may do something else. */
type Sliced<Result = void> = Generator<void, Result, void>;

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
  private slice = { events: 0, length: 0 };

  constructor(
    public cursor: Cursor,
    private readonly context: Omit<Context, 'actor'>,
    stored: readonly StoredReply[],
    private readonly log: Log,
    private readonly beforeEvent: (event: LedgerEvent) => void,
  ) {
    this.repliesByKey = new Map(stored.map((reply) => [reply.key, reply]));
  }

  /** Throws a `BrokenDecision`. */
  *add(decision: PendingDecision): Sliced {
    const before = this.entries.length;
    try {
      this.answers.push([decision, yield* this.replyTo(decision)]);
    } catch (err) {
      this.log.error({ err, command: decision.cause.command }, 'a decision failed');
      if (this.entries.length === before) return void this.answers.push([decision, INTERNAL_ERROR]);
      decision.answer(INTERNAL_ERROR);
      throw new BrokenDecision(`${decision.cause.command} broke off halfway; reloading the state`);
    }
  }

  private *replyTo(decision: PendingDecision): Sliced<Reply> {
    if (!decision.idempotency) return yield* this.decide(decision);
    const first = this.repliesByKey.get(decision.idempotency.key);
    if (first?.digest === decision.idempotency.digest) return JSON.parse(first.reply) as Reply;
    if (first) return refusal(new BerthError('key-reused', 'key: was already used for a different command'));
    const reply = yield* this.decide(decision);
    if (reply.ok || !reply.error.retryable) {
      const stored = { reply: JSON.stringify(reply), ...decision.idempotency, atMs: this.context.nowMs };
      this.repliesByKey.set(stored.key, stored);
      this.replies.push(stored);
    }
    return reply;
  }

  private *decide(decision: PendingDecision): Sliced<Reply> {
    const context = { actor: decision.actor, ...this.context };
    const before = this.entries.length;
    try {
      const facts = decision.decide(context);
      for (;;) {
        const end = drive(context, decision.cause, this.sliceOf(facts), this.record);
        if (end) return { ok: true, position: this.cursor.position, result: end.value };
        yield;
      }
    } catch (err) {
      if (this.entries.length === before && err instanceof BerthError) return refusal(err);
      throw err;
    }
  }

  /** Gives the result, if the decision comes to its end before the slice does. */
  private *sliceOf(facts: Decision<unknown>): Decision<{ value: unknown } | undefined> {
    this.slice = { events: 0, length: 0 };
    while (this.slice.events++ < SLICE_EVENTS && this.slice.length < SLICE_LENGTH) {
      const step = facts.next();
      if (step.done) return step;
      yield step.value;
    }
    return undefined;
  }

  private readonly record = (event: LedgerEvent): void => {
    this.beforeEvent(event);
    const entry = chain(this.cursor, eventText(event));
    this.cursor = entry;
    this.slice.length += entry.text.length;
    this.entries.push(entry);
    this.events.push(event);
    this.records.push(...recordsOf(this.context.cluster, event));
  };
}
