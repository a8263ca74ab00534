import type { Checked, LedgerEntry, Result, ScalingEvent, WaitingWork } from '#contracts';
import type { EventStore, GcsLink, Head, Host, LedgerListener, LedgerProgress } from '#runtime';
import type { Provider } from './provider.js';

export const CALLS_IN_FLIGHT = 32;

export interface AutoscalerSettings {
  /** The instances' tokens are derived from it. */
  serviceToken: string;
  /** Launches of one type that the provider has yet to answer. Default: `CALLS_IN_FLIGHT`. */
  launchesInFlight?: number;
  /** Events between snapshots. Default: 2,000. */
  snapshotEvery?: number;
}

/** What the leader answers on the bus. */
export interface AutoscalerQueries {
  explain(work: WaitingWork): Promise<Result<'autoscaler.explain'>>;
  status(): Promise<Result<'autoscaler.status'>>;
  events(page: Checked<'autoscaler.events'>): Promise<Result<'autoscaler.events'>>;
}

/** Takes events that were just committed, in order. `entries[i]` is the stored form of `events[i]`. */
export type OnCommitted = (entries: LedgerEntry[], events: ScalingEvent[]) => void;

export interface AutoscalerPorts {
  host: Host;
  settings: AutoscalerSettings;
  gcs: GcsLink;
  /** Follows the gcs ledger until `ended` fires. */
  follow(listener: LedgerListener, ended: AbortSignal): LedgerProgress;
  /** The autoscaler's own store. */
  store: EventStore;
  /** By the name that node types use. */
  providers: ReadonlyMap<string, Provider>;
  /** Start relaying and answering on the bus; stop both when `ended` fires. */
  termBegan(head: Head, queries: AutoscalerQueries, ended: AbortSignal): OnCommitted;
}
