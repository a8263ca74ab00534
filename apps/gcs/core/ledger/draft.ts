import { BerthError, type Cursor, type LedgerEntry, type LedgerEvent, type Reply } from '#contracts';
import { drive, type Context } from '#domain/cluster';
import { chain, eventText, type Batch, type Log, type StoredRecord, type StoredReply } from '#runtime';
import type { Work } from './inbox.js';
import { recordsOf } from './records.js';

export function refusal(error: BerthError): Reply<never> {
  return { ok: false, error: error.toJSON() };
}

export const INTERNAL_ERROR = refusal(
  new BerthError('internal', 'the control store failed on this request; its log has the cause'),
);

/** The next commit: what has been decided, and the replies that are held back until it is stored. */
export class Draft implements Batch {
  readonly entries: LedgerEntry[] = [];
  readonly replies: StoredReply[] = [];
  readonly records: StoredRecord[] = [];
  readonly events: LedgerEvent[] = [];
  readonly answers: [Work, Reply][] = [];
  private readonly known: Map<string, StoredReply>;

  constructor(
    public cursor: Cursor,
    private readonly shared: Omit<Context, 'actor'>,
    stored: readonly StoredReply[],
    private readonly log: Log,
  ) {
    this.known = new Map(stored.map((reply) => [reply.key, reply]));
  }

  /** Throws if a decision broke off halfway, which leaves the state unusable. */
  add(work: Work): void {
    this.answers.push([work, this.replyTo(work)]);
  }

  private replyTo(work: Work): Reply {
    if (!work.once) return this.decide(work);
    const first = this.known.get(work.once.key);
    if (first?.digest === work.once.digest) return JSON.parse(first.reply) as Reply;
    if (first) return refusal(new BerthError('key-reused', 'key: was already used for a different command'));
    const reply = this.decide(work);
    if (reply.ok || !reply.error.retryable) {
      const stored = { reply: JSON.stringify(reply), ...work.once, atMs: this.shared.nowMs };
      this.known.set(stored.key, stored);
      this.replies.push(stored);
    }
    return reply;
  }

  private decide(work: Work): Reply {
    const context = { actor: work.actor, ...this.shared };
    const before = this.entries.length;
    try {
      const result = drive(context, work.cause, work.decide(context), this.record);
      return { ok: true, position: this.cursor.position, result };
    } catch (err) {
      const untouched = this.entries.length === before;
      if (untouched && err instanceof BerthError) return refusal(err);
      this.log.error({ err, command: work.cause.command }, 'a decision failed');
      if (untouched) return INTERNAL_ERROR;
      work.answer(INTERNAL_ERROR);
      throw err;
    }
  }

  private readonly record = (event: LedgerEvent): void => {
    const entry = chain(this.cursor, eventText(event));
    this.cursor = entry;
    this.entries.push(entry);
    this.events.push(event);
    this.records.push(...recordsOf(this.shared.cluster, event, entry.text));
  };
}
