import { BerthError, GENESIS, LIMITS, type Cursor, type LedgerEntry } from '#contracts';
import type { EventStore } from '#runtime';
import { fitPage } from '../paging.js';

const KEPT_ENTRIES = 8192;
const KEPT_LENGTH = 8 * 2 ** 20;
/** What an entry's position and hash, and the quoting of its text, add to a page. */
const ENTRY_OVERHEAD_BYTES = 200;

export function entryBytes({ text }: LedgerEntry): number {
  return Buffer.byteLength(text) + ENTRY_OVERHEAD_BYTES;
}

export interface Page {
  /** The cursor of the position that was asked for. */
  from: Cursor;
  entries: LedgerEntry[];
}

/** Committed events in pages. The newest come from memory, which is where followers read. */
export class EventPages {
  private recent: LedgerEntry[] = [];
  private recentLength = 0;

  constructor(private readonly store: EventStore) {}

  committed(entries: readonly LedgerEntry[]): void {
    for (const entry of entries) {
      this.recent.push(entry);
      this.recentLength += entry.text.length;
    }
    while (this.recent.length > KEPT_ENTRIES || this.recentLength > KEPT_LENGTH) {
      this.recent = this.recent.slice(Math.ceil(this.recent.length / 2));
      this.recentLength = this.recent.reduce((sum, { text }) => sum + text.length, 0);
    }
  }

  /** `position` is at most that of `head`, which is committed. */
  async after(position: number, head: Cursor, maxEntries = Infinity): Promise<Page> {
    if (position === head.position) return { from: head, entries: [] };
    const wanted = Math.min(
      maxEntries,
      head.position - position,
      Math.ceil(LIMITS.pageBytes / ENTRY_OVERHEAD_BYTES),
    );
    const [from, entries] = await Promise.all([this.cursorAt(position), this.read(position, wanted)]);
    return { from, entries: fitPage(entries, entryBytes) };
  }

  /** Whether the events after this position are in memory. */
  isRecent(position: number): boolean {
    return position + 1 >= (this.recent[0]?.position ?? Infinity);
  }

  /** These events must be committed. It gives at least the first, or throws. */
  async entriesAfter(position: number, maxEntries: number): Promise<LedgerEntry[]> {
    const entries = await this.read(position, maxEntries);
    if (entries[0]?.position !== position + 1 || entries.at(-1)?.position !== position + entries.length)
      throw new BerthError(
        'incomplete',
        `the ledger lacks an event after position ${position}; run "berth audit verify"`,
      );
    return entries;
  }

  /** `GENESIS`, if the ledger does not reach it. */
  async cursorAt(position: number): Promise<Cursor> {
    const [entry = GENESIS] = position > 0 ? await this.read(position - 1, 1) : [];
    return { position: entry.position, hash: entry.hash };
  }

  /** Whether the cursor is of this ledger, and not of a timeline that was lost. */
  async holds({ position, hash }: Cursor): Promise<boolean> {
    const found = await this.cursorAt(position);
    return found.position === position && found.hash === hash;
  }

  private async read(position: number, maxEntries: number): Promise<LedgerEntry[]> {
    const index = position + 1 - (this.recent[0]?.position ?? Infinity);
    return this.recent[index]
      ? this.recent.slice(index, index + maxEntries)
      : await this.store.read(position, { maxBytes: LIMITS.pageBytes, maxEntries });
  }
}
