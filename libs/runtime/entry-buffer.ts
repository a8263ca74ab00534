import type { LedgerEntry } from '#contracts';

/** The latest run of consecutive entries, within a size. What it drops can be read from the store. */
export class EntryBuffer {
  private entries: LedgerEntry[] = [];
  private length = 0;

  constructor(private readonly maxLength: number) {}

  add(entries: LedgerEntry[]): void {
    for (const entry of entries) {
      const isNext = this.entries.at(-1)?.position === entry.position - 1;
      if (!isNext || this.length > this.maxLength) this.clear();
      this.entries.push(entry);
      this.length += entry.text.length;
    }
  }

  /** Gives up the entries that directly follow `position`. If they begin after a gap, it keeps them. */
  takeAfter(position: number): LedgerEntry[] {
    const [first] = this.entries;
    if (!first || first.position > position + 1) return [];
    const taken = this.entries.slice(position + 1 - first.position);
    this.clear();
    return taken;
  }

  get empty(): boolean {
    return this.entries.length === 0;
  }

  clear(): void {
    this.entries = [];
    this.length = 0;
  }
}
