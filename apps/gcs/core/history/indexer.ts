// The history index lets a question about the past be answered without a replay. It is a cache, made from the ledger
// alone and behind the commits, so none of them waits for it and a ledger that has none gets one.
//
// The ledger is cut into sections of equal length. Each is indexed in memory, and stored whole once it is full. With
// it goes a checkpoint of what is live, from which the next leader goes on. A query first drives the index up to the
// head, and then reads the stored sections and the open one.
import pLimit from 'p-limit';
import { GENESIS, HoldingTracker, ledgerFormat, type Cursor, type TrackerRow } from '#contracts';
import { Outline, timeOf } from '#domain/cluster';
import type { Head } from '#runtime';
import type { EventPages } from '../ledger/event-pages.js';
import type { GcsPorts } from '../ports.js';
import { OpenSection, STEP_EVENTS } from './open-section.js';
import { OutlineLog } from './outline-log.js';
import type { OutlineSource } from './outline-source.js';
import { Pacer } from '../pacer.js';
import { chunksOf, eachRow, readHeaders } from './parts.js';

/** Raise it when a part, or the way that usage is counted, changes. The index is then made anew. */
const VERSION = 2;
const DEFAULT_SECTION_EVENTS = 65_536;
const CHECKPOINT = 'checkpoint';

/** The first chunk of a checkpoint. The tracker's rows follow. */
interface Checkpoint extends Cursor {
  version: number;
  sectionEvents: number;
  latestMs: number;
}

export class Indexer {
  readonly sectionEvents: number;
  /** The last event that is indexed. */
  cursor = GENESIS;
  /** At the cursor. */
  private outline = new Outline();
  /** The sections up to its start are stored. */
  open = new OpenSection(GENESIS, 0, this.outline);
  tracker = this.newTracker();
  private isLoaded = false;
  private checkpointPosition = 0;
  private readonly inTurn = pLimit(1);

  constructor(
    private readonly ports: Pick<GcsPorts, 'host' | 'settings' | 'history'>,
    private readonly pages: EventPages,
    private readonly outlines: OutlineSource,
    private readonly epoch: Head['epoch'],
  ) {
    this.sectionEvents = ports.settings.sectionEvents ?? DEFAULT_SECTION_EVENTS;
  }

  /** Indexes up to a committed position, or until `isOver`. Says whether it got there. Throws UnreadableEvent. */
  async reach(position: number, isOver: () => boolean): Promise<boolean> {
    while (!this.isLoaded || this.cursor.position < position) {
      if (isOver()) return false;
      await this.inTurn(() => this.advance(position));
    }
    return true;
  }

  /** The index stands still until `look` has ended. */
  whileStill<T>(look: () => Promise<T>): Promise<T> {
    return this.inTurn(look);
  }

  /** A position up to which no event is later than this time. Within what is indexed, it is close to the last such. */
  async positionBy(atMs: number): Promise<number> {
    const { open, cursor, sectionEvents } = this;
    const within = (start: number, latestMs: number[], end: number): number => {
      const step = latestMs.findIndex((ms) => ms > atMs);
      return step < 0 ? end : start + step * STEP_EVENTS;
    };
    if (open.latestBeforeMs <= atMs) return within(open.start.position, open.latestMs, cursor.position);
    // The latest time so far never falls, even where the clock did.
    let found = 0;
    for (let [low, high] = [0, open.start.position / sectionEvents]; low < high;) {
      const middle = Math.floor((low + high) / 2);
      const [start, end] = [middle * sectionEvents, (middle + 1) * sectionEvents];
      const [header] = await readHeaders(this.ports.history, [end]);
      const position = within(start, header?.latestMs ?? [], end);
      if (position === end) low = middle + 1;
      else high = middle;
      if (position > start) found = Math.max(found, position);
    }
    return found;
  }

  /** Of the stored section that ends at this position. */
  readOutline(end: number): Promise<OutlineLog> {
    return OutlineLog.read(
      this.ports.history,
      end - this.sectionEvents,
      end,
      new Pacer(this.ports.host.clock),
    );
  }

  private async advance(target: number): Promise<void> {
    const pacer = new Pacer(this.ports.host.clock);
    if (!this.isLoaded) return this.load(pacer);
    const { position } = this.cursor;
    const end = this.open.start.position + this.sectionEvents;
    if (position === end) return this.seal(pacer);
    if (position >= target) return;
    const changesBy = await this.outlines.after(position);
    if (!changesBy) return;
    const entries = await this.pages.entriesAfter(position, Math.min(target, end) - position);
    await pacer.each(entries, (entry) => {
      const event = ledgerFormat.decode(entry);
      const atMs = timeOf(event);
      for (const change of changesBy(event))
        if (this.outline.apply(change)) this.open.outline.add(event.position, change);
      this.tracker.see(event, atMs);
      this.open.see(entry, event, atMs);
      this.cursor = { position: entry.position, hash: entry.hash };
    });
  }

  private async seal(pacer: Pacer): Promise<void> {
    const { cursor, open, tracker, sectionEvents } = this;
    const latestMs = open.latestMs.at(-1) ?? 0;
    const parts = await open.encode(cursor, pacer);
    // Like a snapshot, a large checkpoint waits for as many events as it has rows.
    const isDue = cursor.position - this.checkpointPosition >= tracker.size;
    if (isDue) {
      const checkpoint: Checkpoint = { ...cursor, version: VERSION, sectionEvents, latestMs };
      parts.set(CHECKPOINT, [JSON.stringify(checkpoint), ...(await chunksOf(tracker.rows(), pacer))]);
    }
    const section = { position: cursor.position, parts, supersedes: isDue ? CHECKPOINT : undefined };
    if (!(await this.ports.history.save(this.epoch, section)))
      throw new Error('another writer has taken over');
    if (isDue) this.checkpointPosition = cursor.position;
    this.open = new OpenSection(cursor, latestMs, this.outline);
  }

  private async load(pacer: Pacer): Promise<void> {
    const { history } = this.ports;
    const [first, ...rows] = await history.latest(CHECKPOINT);
    const checkpoint = first === undefined ? undefined : (JSON.parse(first) as Checkpoint);
    if (!checkpoint || !(await this.isUsable(checkpoint))) {
      this.isLoaded = !(await history.deleteSome(this.epoch));
      return;
    }
    const tracker = this.newTracker();
    await eachRow<TrackerRow>(rows, pacer, (row) => tracker.restore(row));
    this.outline = await (await this.readOutline(checkpoint.position)).at(checkpoint.position, pacer);
    this.tracker = tracker;
    this.cursor = { position: checkpoint.position, hash: checkpoint.hash };
    this.open = new OpenSection(this.cursor, checkpoint.latestMs, this.outline);
    this.checkpointPosition = checkpoint.position;
    this.isLoaded = true;
  }

  private async isUsable(checkpoint: Checkpoint): Promise<boolean> {
    const isOurs = checkpoint.version === VERSION && checkpoint.sectionEvents === this.sectionEvents;
    return isOurs && this.pages.holds(checkpoint);
  }

  private newTracker(): HoldingTracker {
    return new HoldingTracker((holding) => this.open.add(holding));
  }
}
