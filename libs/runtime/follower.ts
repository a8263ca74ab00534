import { BerthError, GENESIS, type Cursor, type LedgerEntry, type LedgerEvent } from '#contracts';
import { Alarm } from './alarm.js';
import { chain } from './chain.js';
import { sleep } from './clock.js';
import { EntryBuffer } from './entry-buffer.js';
import type { GcsLink, LedgerListener, LedgerProgress } from './gcs-link.js';
import type { Host } from './host.js';

const WATCH_EVERY_MS = 1000;
const RETRY_MS = 100;
/** Fewer are usual at any start or takeover. */
const FAILURES_BEFORE_WARNING = 20;
/** How long `reach` waits for a stream that has been keeping up. */
const STREAM_PATIENCE_MS = 50;
const BUFFERED_LENGTH = 8 * 2 ** 20;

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
 */
export class Follower implements LedgerProgress {
  cursor: Cursor = GENESIS;
  contact: LedgerProgress['contact'];

  private loaded = false;
  private stopped = false;
  /** The last events came from gcs, and the stream has not brought them yet. */
  private streamLags = false;
  /** The stream brought an entry that does not chain on the cursor. */
  private doubtful = false;
  private waiters: Waiter[] = [];
  private readonly streamed = new EntryBuffer(BUFFERED_LENGTH);
  private readonly alarm: Alarm;

  constructor(
    private readonly host: Host,
    private readonly gcs: GcsLink,
    private readonly listener: LedgerListener,
  ) {
    this.alarm = new Alarm(host.clock);
  }

  start(): void {
    void this.run();
  }

  stop(): void {
    this.stopped = true;
    this.alarm.ringWithin(0);
  }

  /** Takes whatever the stream brought. */
  offer(entries: LedgerEntry[]): void {
    this.streamed.add(entries);
    if (!this.loaded || this.stopped) return;
    if ((entries.at(-1)?.position ?? 0) >= this.cursor.position) this.streamLags = false;
    if (!this.advance(this.streamed.takeAfter(this.cursor.position))) this.doubtful = true;
    if (this.missesEvents()) this.alarm.ringWithin(0);
  }

  reach(position: number): Promise<void> {
    if (this.loaded && position <= this.cursor.position) return Promise.resolve();
    this.alarm.ringWithin(this.streamLags ? 0 : STREAM_PATIENCE_MS);
    return new Promise((resolve) =>
      this.waiters.push({ position, sinceMs: this.host.clock.elapsedMs(), resolve }),
    );
  }

  private async run(): Promise<void> {
    let failures = 0;
    while (!this.stopped) {
      try {
        if (!this.loaded) await this.load();
        else if (!(await this.readPage())) await this.rest();
        failures = 0;
      } catch (err) {
        if (err instanceof BerthError && err.code === 'diverged') this.startOver(err);
        else if (++failures === FAILURES_BEFORE_WARNING)
          this.host.log.warn({ err }, 'cannot read the ledger; trying again');
        await sleep(this.host.clock, RETRY_MS);
      }
    }
  }

  /** Until the head is to be watched again, or the stream has failed to bring something. */
  private async rest(): Promise<void> {
    const { clock } = this.host;
    const watchAtMs = clock.elapsedMs() + WATCH_EVERY_MS;
    const dueInMs = (): number =>
      Math.min(watchAtMs, (this.waiters[0]?.sinceMs ?? Infinity) + STREAM_PATIENCE_MS) - clock.elapsedMs();
    while (this.loaded && dueInMs() > 0 && !this.missesEvents() && !this.stopped)
      await this.alarm.sleep(dueInMs());
  }

  private missesEvents(): boolean {
    return this.doubtful || !this.streamed.empty || (this.streamLags && this.waiters.length > 0);
  }

  private async load(): Promise<void> {
    const { snapshot } = (await this.gcs.call('ledger.snapshot', {})).result;
    const chunks: string[] = [];
    for (let index = 0; snapshot && index < snapshot.chunks; index++) {
      const { chunk } = (await this.gcs.call('ledger.chunk', { position: snapshot.position, index })).result;
      if (chunk === undefined) throw new Error('the snapshot was pruned while it was being read');
      chunks.push(chunk);
    }
    if (this.stopped) return;
    this.cursor = snapshot ? { position: snapshot.position, hash: snapshot.hash } : GENESIS;
    this.listener.reset(chunks);
    this.loaded = true;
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
    if (!this.advance(fresh)) throw new Error(`event ${this.cursor.position + 1} breaks the hash chain`);
    this.advance(this.streamed.takeAfter(this.cursor.position));
    this.contact = { atMs, epoch, position: head.position };
    const behind = this.cursor.position < head.position;
    // A gap that outlasts a read to the head is filled by one more; a stream from a lost history never is.
    if (!behind && entries.length === 0) this.streamed.clear();
    return behind || !this.streamed.empty;
  }

  /** Applies the entries for as long as they chain, and says whether all did. */
  private advance(entries: LedgerEntry[]): boolean {
    const events: LedgerEvent[] = [];
    try {
      for (const { text, hash } of entries) {
        const next = chain(this.cursor, text);
        if (next.hash !== hash) break;
        events.push(JSON.parse(text) as LedgerEvent);
        this.cursor = { position: next.position, hash };
      }
      if (events.length > 0) this.listener.apply(events);
    } catch (err) {
      this.startOver(err);
      return false;
    }
    this.waiters = this.waiters.filter(
      (waiter) => waiter.position > this.cursor.position || waiter.resolve(),
    );
    return events.length === entries.length;
  }

  private startOver(err: unknown): void {
    this.host.log.warn({ err, cursor: this.cursor }, 'dropping state to follow the ledger from a snapshot');
    this.loaded = false;
    this.contact = undefined;
    this.streamed.clear();
  }
}
