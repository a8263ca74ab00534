import type { Journal, JournalEntry } from './ports.js';

/** For simulated workers. Handing it to a new worker is a restart. */
export class MemoryJournal implements Journal {
  incomplete = false;
  fromAnotherBoot = false;
  private generation = 0;
  private readonly stored = new Map<string, JournalEntry>();

  constructor(readonly id: string) {}

  markComplete(): void {
    this.incomplete = false;
  }

  nextGeneration(): number {
    return ++this.generation;
  }

  entries(): JournalEntry[] {
    return [...this.stored.values()];
  }

  put(entry: JournalEntry): boolean {
    this.stored.set(entry.attempt, entry);
    return true;
  }

  remove(attempt: string): void {
    this.stored.delete(attempt);
  }
}
