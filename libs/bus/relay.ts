import { eventSubject, STREAMS, SUBJECTS, UnreadableEvent, type Cursor, type LedgerEntry } from '#contracts';
import { Alarm, entryAt, EntryBuffer, runUntil, type EventStore } from '#runtime';
import type { Bus } from './bus.js';
import { fromCloudEvent } from './cloud-events.js';
import { appendToStream, WrongTail, type Publication, type Tail } from './stream-writer.js';
import { findMessage, jetStream, OwnedStream } from './streams.js';

const BUFFERED_LENGTH = 2 * 2 ** 20;
const PAGE = { maxBytes: 2 ** 20, maxEntries: 2000 };
/** A new stream starts with this many past events. All of a long history would hold up the live ones. */
const BACKFILL = 20_000;
const CHECK_EVERY_MS = 1000;
const RETRY = { delayMs: 100, quietFailures: 1, warning: 'cannot publish events; trying again' };

export const LEDGER_PUBLICATION: Publication = {
  kind: 'events',
  source: '/berth/ledger',
  subjectOf: eventSubject,
};

export interface RelayOptions extends Publication {
  store: Pick<EventStore, 'read'>;
  /** Told when the stream ends in an event that the store lacks: the store was restored from a backup. */
  diverged?(lost: Cursor): Promise<void>;
}

/** Publishes committed events in order, for one term. It keeps no cursor of its own: the stream's tail is one. */
export class Relay {
  /** The last position that the stream is known to hold. */
  published = 0;
  private tail: Tail | undefined;
  private halted = false;
  private readonly recent = new EntryBuffer(BUFFERED_LENGTH);
  private readonly alarm: Alarm;
  private readonly stream: OwnedStream;

  constructor(
    private readonly bus: Bus,
    private readonly options: RelayOptions,
    private head: number,
    private readonly ended: AbortSignal,
  ) {
    this.alarm = new Alarm(bus.host.clock);
    this.stream = new OwnedStream(bus, options.kind);
    ended.addEventListener('abort', () => this.alarm.ringWithin(0));
    void runUntil(bus.host, { ...RETRY, stopped: () => this.halted || ended.aborted }, () => this.step());
  }

  committed(entries: LedgerEntry[]): void {
    if (entries.length === 0) return;
    this.head = entries.at(-1)?.position ?? this.head;
    this.recent.add(entries);
    this.alarm.ringWithin(0);
  }

  private async step(): Promise<void> {
    try {
      this.tail = await this.advance(this.tail ?? (await this.findTail()));
      this.published = this.tail?.position ?? this.published;
    } catch (error) {
      this.tail = undefined;
      if (error instanceof WrongTail) await this.replaceIfStuck(error.sequence);
      if (!(error instanceof UnreadableEvent)) throw error;
      this.halted = true;
      this.bus.host.log.error({ position: error.position }, `stopped publishing events: ${error.message}`);
    }
  }

  /** Publishes what is due, or waits for it. Resolves to nothing if the tail must be found again. */
  private async advance(tail: Tail): Promise<Tail | undefined> {
    if (tail.position < this.head) {
      let entries = this.recent.takeAfter(tail.position);
      if (entries.length === 0) entries = await this.options.store.read(tail.position, PAGE);
      if (entries.length === 0) throw new Error(`the store has no event after ${tail.position}`);
      return this.ended.aborted ? tail : appendToStream(this.bus, this.options, tail, entries);
    }
    this.published = tail.position;
    const { clock } = this.bus.host;
    const checkAtMs = clock.elapsedMs() + CHECK_EVERY_MS;
    const idle = (): boolean => tail.position >= this.head && !this.ended.aborted;
    while (idle() && clock.elapsedMs() < checkAtMs) await this.alarm.sleep(checkAtMs - clock.elapsedMs());
    if (!idle()) return tail;
    // With nothing to publish, nothing else would show that the stream or its tail is lost.
    const { state } = await this.stream.ensure();
    return state.last_seq === tail.sequence && (state.messages > 0 || this.head === 0) ? tail : undefined;
  }

  /**
   * NATS 2.9 keeps two counts of a stream's last sequence, and a purge past its end moves only one, as when a replica
   * that lags replays a purge. The stream is then empty, and refuses for good the very sequence that it reports.
   */
  private async replaceIfStuck(refusedSequence: number): Promise<void> {
    const { state, config } = await this.stream.ensure();
    if (state.messages > 0 || state.last_seq !== refusedSequence || this.ended.aborted) return;
    this.bus.host.log.warn(
      { stream: config.name },
      'the stream is empty and takes no event; creating it anew',
    );
    await this.stream.replace(config);
  }

  private async findTail(): Promise<Tail> {
    const { bus } = this;
    const { kind, store } = this.options;
    const { messages, last_seq: sequence } = (await this.stream.ensure()).state;
    if (messages > 0) {
      // If the very last was deleted, what follows the last that is left is published again.
      const message =
        (await findMessage(bus, kind, { seq: sequence })) ??
        (await findMessage(bus, kind, { last_by_subj: `${SUBJECTS[kind]}.>` }));
      const last = message && cursorOf(message.string());
      // An event is stored before it is published, so this holds for a tail that a newer leader wrote, too.
      const stored = last ? await entryAt(store, last.position) : undefined;
      if (last && stored?.hash === last.hash) return { position: last.position, sequence };
      this.bus.host.log.warn({ last }, 'the stream ends in an event that the store lacks; filling it anew');
      if (last) await this.options.diverged?.(last);
      const { streams } = await jetStream(bus);
      await streams.purge(STREAMS[kind], { seq: sequence + 1 });
    }
    return { position: Math.max(0, this.head - BACKFILL), sequence };
  }
}

function cursorOf(json: string): Cursor | undefined {
  try {
    const { position, hash } = fromCloudEvent(json);
    return { position, hash };
  } catch {
    return undefined;
  }
}
