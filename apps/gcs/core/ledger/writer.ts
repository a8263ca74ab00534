import { BerthError, type Cursor } from '#contracts';
import type { Context } from '#domain/cluster';
import { sleep, type EventStore, type Head, type Host } from '#runtime';
import { Draft, refusal } from './draft.js';
import { Inbox, type Work } from './inbox.js';
import type { Waiters } from './waiters.js';

export const NOT_LEADING = refusal(
  new BerthError('unavailable', 'the control store is not leading; retry soon'),
);

export interface WriterPorts {
  host: Host;
  store: EventStore;
  waiters: Waiters;
  shared: Omit<Context, 'actor' | 'nowMs'>;
  /** Runs while the state holds nothing uncommitted, before the draft's replies are released. */
  committed(draft: Draft): void;
}

/**
 * Decides serially, commits in groups, and answers after the commit.
 *
 * The naive loop answers a rejection or a query at once, since it writes nothing. But that answer was made from
 * state that holds uncommitted decisions, and that may belong to a leader which was deposed while it was frozen.
 * So every answer waits for the next fenced append, even an empty one. If that fails, or its outcome is unknown,
 * nobody is answered from this state: the term ends, and the next one reloads what was really stored.
 */
export class Writer {
  private readonly inbox = new Inbox();
  private draft: Draft | undefined;
  private nudge: (() => void) | undefined;
  private closed = false;

  constructor(
    private readonly ports: WriterPorts,
    private fence: Head,
  ) {}

  get queued(): number {
    return this.inbox.size;
  }

  /** After the last decision, which may not be committed yet. */
  get cursor(): Cursor {
    const { position, hash } = this.draft?.cursor ?? this.fence;
    return { position, hash };
  }

  /** Work that a decision has woken joins that decision's commit. Throws `busy` when the queue is full. */
  submit(work: Work): void {
    if (this.closed) return work.answer(NOT_LEADING);
    if (this.draft) return this.draft.add(work);
    this.inbox.add(work);
    this.nudge?.();
  }

  async run(ended: AbortSignal): Promise<void> {
    ended.addEventListener('abort', () => this.nudge?.());
    let taken: Work[] = [];
    let draft: Draft | undefined;
    try {
      while (!ended.aborted) {
        if (this.inbox.size === 0) await new Promise<void>((resolve) => (this.nudge = resolve));
        // Whatever else has arrived in this turn of the event loop shares the commit.
        await sleep(this.ports.host.clock, 0);
        taken = this.inbox.take();
        draft = await this.open(taken);
        this.decide(draft, taken);
        await this.commit(draft);
      }
    } finally {
      this.closed = true;
      // Answering twice does nothing, so those of a finished commit may be among these.
      for (const work of [...taken, ...(draft?.answers ?? []).map(([woken]) => woken)])
        work.answer(NOT_LEADING);
      while (this.inbox.size > 0) for (const work of this.inbox.take()) work.answer(NOT_LEADING);
      this.ports.waiters.wakeAll();
    }
  }

  private async open(taken: readonly Work[]): Promise<Draft> {
    const { host, store, shared } = this.ports;
    const keys = taken.flatMap(({ once }) => once?.key ?? []);
    const stored = keys.length > 0 ? await store.findReplies(keys) : [];
    return new Draft(this.fence, { nowMs: Math.floor(host.clock.now()), ...shared }, stored, host.log);
  }

  private decide(draft: Draft, taken: readonly Work[]): void {
    const { waiters } = this.ports;
    this.draft = draft;
    try {
      for (const work of taken) draft.add(work);
      for (const event of draft.events) waiters.note(event);
      waiters.wakeTouched();
    } finally {
      this.draft = undefined;
    }
  }

  private async commit(draft: Draft): Promise<void> {
    if (!(await this.ports.store.append(this.fence, draft))) throw new Error('another writer has taken over');
    this.fence = { epoch: this.fence.epoch, position: draft.cursor.position, hash: draft.cursor.hash };
    this.ports.committed(draft);
    for (const [work, reply] of draft.answers) work.answer(reply);
  }
}
