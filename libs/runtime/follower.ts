import {
  BerthError,
  GENESIS,
  ledgerFormat,
  UnreadableEvent,
  type Cursor,
  type LedgerEntry,
  type LedgerEvent,
} from '#contracts';
import { chain } from './chain.js';
import { Alarm, sleep } from './clock.js';
import { EntryBuffer } from './entry-buffer.js';
import type { GcsLink, LedgerListener, LedgerProgress } from './gcs-link.js';
import type { Host } from './host.js';
import { Backoff, runUntil, type RetryPolicy } from './retry.js';

const WATCH_EVERY_MS = 1000;
/** How long `reach` waits for a stream that has been keeping up. */
const STREAM_PATIENCE_MS = 50;
const BUFFERED_LENGTH = 8 * 2 ** 20;

const REREAD: RetryPolicy = {
  delayMs: 100,
  // Fewer are usual at any start or takeover.
  quietFailures: 20,
  warning: 'cannot read the ledger; trying again',
};
/** A listener that fails on an event will likely do so again, until a later snapshot lies beyond it. */
const RELOAD: RetryPolicy = {
  delayMs: 100,
  maxDelayMs: 60_000,
  warning: 'dropping state to follow the ledger from a snapshot',
};

interface Waiter {
  position: number;
  sinceMs: number;
  resolve(): void;
}

/**
 * Feeds a listener the ledger: every event once, in order.
 *
 * The stream is only a short cut. It may repeat, skip or lose events, or carry those of a history that
 * was since rolled back, so an entry counts only if it chains on the cursor, and gcs supplies the rest.
 *
 * At an event that this release cannot read, the follower halts for good. The listener keeps its state, but must
 * not act on it. So the follower then looks as it does when gcs is out of reach: it has no `contact`, and `reach`
 * never resolves.
 */
export class Follower implements LedgerProgress {
  cursor: Cursor = GENESIS;
  contact: LedgerProgress['contact'];
  currentAtMs: number | undefined;
  halted = false;

  private loaded = false;
  private stopped = false;
  /** The last events came from gcs, and the stream has not brought them yet. */
  private streamLags = false;
  /** The stream brought an entry that could not be applied, so gcs must be asked. */
  private doubtful = false;
  private reloadDelayMs = 0;
  private waiters: Waiter[] = [];
  private readonly streamed = new EntryBuffer(BUFFERED_LENGTH);
  private readonly alarm: Alarm;
  private readonly reloads: Backoff;

  constructor(
    private readonly host: Host,
    private readonly gcs: GcsLink,
    private readonly listener: LedgerListener,
  ) {
    this.alarm = new Alarm(host.clock);
    this.reloads = new Backoff(host, RELOAD);
  }

  start(): void {
    void runUntil(this.host, { ...REREAD, stopped: () => this.stopped }, () => this.step());
  }

  stop(): void {
    this.stopped = true;
    this.alarm.ringWithin(0);
  }

  /** Takes whatever the stream brought. */
  offer(entries: LedgerEntry[]): void {
    if (this.stopped) return;
    this.streamed.add(entries);
    if (!this.loaded) return;
    if ((entries.at(-1)?.position ?? 0) >= this.cursor.position) this.streamLags = false;
    this.applyStreamed();
    if (this.missesEvents()) this.alarm.ringWithin(0);
  }

  reach(position: number): Promise<void> {
    if (this.halted) return new Promise(() => undefined);
    if (this.loaded && position <= this.cursor.position) return Promise.resolve();
    this.alarm.ringWithin(this.streamLags ? 0 : STREAM_PATIENCE_MS);
    return new Promise((resolve) =>
      this.waiters.push({ position, sinceMs: this.host.clock.elapsedMs(), resolve }),
    );
  }

  private async step(): Promise<void> {
    try {
      if (!this.loaded) return await this.load();
      const isMoreWaiting = await this.readPage();
      if (!isMoreWaiting) await this.waitUntilReadIsDue();
    } catch (error) {
      if (error instanceof UnreadableEvent) this.halt(error);
      else if (error instanceof BerthError && error.code === 'diverged') this.startOver(error);
      else throw error;
    }
  }

  /** That is when the head is to be watched again, or the stream has failed to bring something. */
  private async waitUntilReadIsDue(): Promise<void> {
    const { clock } = this.host;
    const watchAtMs = clock.elapsedMs() + WATCH_EVERY_MS;
    while (this.loaded && !this.missesEvents() && !this.stopped) {
      const patienceEndsAtMs = (this.waiters[0]?.sinceMs ?? Infinity) + STREAM_PATIENCE_MS;
      const leftMs = Math.min(watchAtMs, patienceEndsAtMs) - clock.elapsedMs();
      if (leftMs <= 0) return;
      await this.alarm.sleep(leftMs);
    }
  }

  private missesEvents(): boolean {
    return this.doubtful || !this.streamed.empty || (this.streamLags && this.waiters.length > 0);
  }

  private async load(): Promise<void> {
    const delayMs = this.reloadDelayMs;
    this.reloadDelayMs = 0;
    if (delayMs > 0) return sleep(this.host.clock, delayMs);

    const { snapshot } = (await this.gcs.call('ledger.snapshot', {})).result;
    const chunks: string[] = [];
    for (let index = 0; snapshot && index < snapshot.chunks; index++) {
      const { chunk } = (await this.gcs.call('ledger.chunk', { position: snapshot.position, index })).result;
      if (chunk === undefined) throw new Error('the snapshot was pruned while it was being read');
      chunks.push(chunk);
    }
    if (this.stopped) return;
    try {
      this.resetTo(snapshot ?? GENESIS, chunks);
    } catch (err) {
      // As when gcs runs another release. A snapshot is only a cache of the events.
      this.host.log.warn({ err, snapshot }, 'cannot use the snapshot; replaying the whole ledger');
      this.resetTo(GENESIS, []);
    }
    this.loaded = true;
  }

  private resetTo({ position, hash }: Cursor, chunks: string[]): void {
    this.cursor = { position, hash };
    this.listener.reset(chunks);
  }

  /** Resolves to whether more is known to be waiting. */
  private async readPage(): Promise<boolean> {
    const atMs = this.host.clock.elapsedMs();
    this.doubtful = false;
    const waiting = [...this.waiters];
    const { entries, head, epoch } = (await this.gcs.call('ledger.read', { after: this.cursor })).result;
    if (this.stopped || !this.loaded) return true;
    // What was committed before the asking and lies past the head is lost to a restore, and will never come.
    for (const waiter of waiting) waiter.position = Math.min(waiter.position, head.position);
    const fresh = entries.filter((entry) => entry.position > this.cursor.position);
    if (fresh.length > 0) this.streamLags = true;
    this.apply(fresh);
    this.applyStreamed();
    if (!this.loaded) return true;
    this.contact = { atMs, epoch, position: head.position };
    if (this.cursor.position < head.position) return true;
    this.currentAtMs = atMs;
    this.reloads.succeeded();
    // A gap that outlasts a read to the head is filled by one more; a stream from a lost history never is.
    if (entries.length === 0) this.streamed.clear();
    return !this.streamed.empty;
  }

  /** Only gcs is believed about an entry that cannot be applied: the stream's may be from a lost history. */
  private applyStreamed(): void {
    try {
      this.apply(this.streamed.takeAfter(this.cursor.position));
    } catch {
      this.doubtful = true;
    }
  }

  /** Throws at an entry that does not chain or cannot be read, once the listener has those before it. */
  private apply(entries: LedgerEntry[]): void {
    const events: LedgerEvent[] = [];
    try {
      for (const entry of entries) {
        const { position, hash } = chain(this.cursor, entry.text);
        if (hash !== entry.hash) throw new Error(`event ${position} breaks the hash chain`);
        events.push(ledgerFormat.decode(entry));
        this.cursor = { position, hash };
      }
    } finally {
      if (events.length > 0) this.deliver(events);
    }
    if (this.loaded) this.releaseWaiters();
  }

  private deliver(events: LedgerEvent[]): void {
    try {
      this.listener.apply(events);
    } catch (error) {
      this.startOver(error);
    }
  }

  private releaseWaiters(): void {
    const { position } = this.cursor;
    for (const waiter of this.waiters) if (waiter.position <= position) waiter.resolve();
    this.waiters = this.waiters.filter((waiter) => waiter.position > position);
  }

  private startOver(error: unknown): void {
    this.reloadDelayMs = this.reloads.failed(error);
    this.loaded = false;
    this.contact = undefined;
    this.streamed.clear();
    this.alarm.ringWithin(0);
  }

  private halt(error: UnreadableEvent): void {
    this.host.log.error({ position: error.position }, `stopped following the ledger: ${error.message}`);
    this.halted = true;
    this.stopped = true;
    this.contact = undefined;
    this.waiters = [];
    this.streamed.clear();
  }
}
