import { GENESIS, LIMITS, type Cursor, type LedgerEntry } from '#contracts';
import type { EventStore } from '#runtime';
import { fitPage } from '../paging.js';

const KEPT_ENTRIES = 8192;
const KEPT_LENGTH = 8 * 2 ** 20;
/** What an entry's position and hash, and the quoting of its text, add to a page. */
const ENTRY_OVERHEAD_BYTES = 200;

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
    const [from, entries] = await this.read(position, wanted);
    return {
      from: { position: from.position, hash: from.hash },
      entries: fitPage(entries, ({ text }) => Buffer.byteLength(text) + ENTRY_OVERHEAD_BYTES),
    };
  }

  /** The cursor at a position, and up to `maxEntries` after it. */
  private async read(position: number, maxEntries: number): Promise<[Cursor, LedgerEntry[]]> {
    const index = position - (this.recent[0]?.position ?? Infinity);
    const recent = this.recent[index];
    if (recent) return [recent, this.recent.slice(index + 1, index + 1 + maxEntries)];
    const [[stored = GENESIS], entries] = await Promise.all([
      position > 0 ? this.store.read(position - 1, { maxBytes: 1, maxEntries: 1 }) : [],
      this.store.read(position, { maxBytes: LIMITS.pageBytes, maxEntries }),
    ]);
    return [stored, entries];
  }
}
