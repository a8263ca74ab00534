import type { Candidates, LedgerEntry, StoredEvent } from '#contracts';
import type { Cluster } from '#domain/cluster';
import type { Moment } from './moment.js';

/** An entry and its text, parsed. Whoever folds the event must upcast it first. */
export interface Line {
  store: 'ledger' | 'autoscaler';
  entry: LedgerEntry;
  event: StoredEvent;
}

/** What a reader needs. A source that has no index gives the other events too. */
export interface Selection {
  /** Whether the autoscaler's events follow the ledger's. */
  scaling: 'required' | 'wanted' | 'no';
  /** The first position of each store. */
  from?: Partial<Record<Line['store'], number>>;
  /** Only the events about this job, node or group. */
  about?: string;
}

export interface PastState {
  cluster: Cluster;
  /** Of the last event in it. */
  time: string | undefined;
}

export interface Source {
  /** Whether it is a running cluster, whose last event is the present. */
  live: boolean;
  /** A store that was wanted, and did not answer. */
  leftOut?: Line['store'];
  /** `advance` is told the share that is read. */
  read(selection: Selection, advance: (share: number) => void): AsyncIterable<Line[]>;
  /** A state from which a replay reaches the moment sooner than from the first event. */
  stateBefore?(moment: Moment): Promise<PastState | undefined>;
  /** The jobs that a name or the start of an id may stand for. */
  findJob?(reference: string): Promise<Candidates>;
}

/** The stored text, with the hash added as the last field. */
export function formatLine({ store, entry }: Line): string {
  return `${entry.text.slice(0, -1)}${store === 'ledger' ? '' : `,"store":"${store}"`},"hash":"${entry.hash}"}\n`;
}
