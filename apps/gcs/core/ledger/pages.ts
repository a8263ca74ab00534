import { GENESIS, LIMITS, type Cursor, type LedgerEntry } from '#contracts';
import type { EventStore } from '#runtime';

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
export class Pages {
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
    const index = position - (this.recent[0]?.position ?? Infinity);
    const [[from = GENESIS], entries] =
      index >= 0
        ? [this.recent.slice(index, index + 1), this.recent.slice(index + 1, index + 1 + wanted)]
        : await Promise.all([
            position > 0 ? this.store.read(position - 1, { maxBytes: 1, maxEntries: 1 }) : [],
            this.store.read(position, { maxBytes: LIMITS.pageBytes, maxEntries: wanted }),
          ]);
    return {
      from: { position: from.position, hash: from.hash },
      entries: fitPage(entries, ({ text }) => Buffer.byteLength(text) + ENTRY_OVERHEAD_BYTES),
    };
  }
}

/** The first items that fit one page; at least one. */
export function fitPage<T>(
  items: T[],
  bytesOf: (item: T) => number = (item) => Buffer.byteLength(JSON.stringify(item)),
): T[] {
  let bytes = 0;
  const end = items.findIndex((item) => (bytes += bytesOf(item)) > LIMITS.pageBytes);
  return end < 0 ? items : items.slice(0, Math.max(end, 1));
}
