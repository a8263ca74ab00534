import type { LedgerEntry, StoredEvent } from '#contracts';

/** An entry and its text, parsed. Whoever folds the event must upcast it first. */
export interface Line {
  store: 'ledger' | 'autoscaler';
  entry: LedgerEntry;
  event: StoredEvent;
}

export interface Source {
  /** Whether it is a running cluster, whose last event is the present. */
  live: boolean;
  /** The ledger and then, if asked for, the autoscaler's events. `advance` is told the share that is read. */
  read(
    options: { scaling: 'required' | 'wanted' | 'no' },
    advance: (share: number) => void,
  ): AsyncIterable<Line[]>;
}

/** The stored text, with the hash added as the last field. */
export function formatLine({ store, entry }: Line): string {
  return `${entry.text.slice(0, -1)}${store === 'ledger' ? '' : `,"store":"${store}"`},"hash":"${entry.hash}"}\n`;
}
