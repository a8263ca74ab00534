import type { LedgerEvent } from '#contracts';
import { evolve, watchOutline, type Cluster, type OutlineChange } from '#domain/cluster';
import type { Replayer } from './replayer.js';

/** An index that lags by more than this catches up by a replay. */
const MOST_RECORDED_EVENTS = 250_000;

/**
 * Tells the index how each event changed the outline. For this term's events that is read off the live state as they are
 * decided. Earlier ones are replayed on a second state, which is dropped once the index has passed them.
 */
export class OutlineSource {
  /** By position, for every event after `recordedAfter` that the index has yet to see. */
  private recorded = new Map<number, OutlineChange[]>();
  private recordedAfter: number;
  private changesOfLast: (() => OutlineChange[]) | undefined;
  private replayed: Cluster | undefined;

  constructor(
    private readonly live: Cluster,
    private readonly replayer: Replayer,
  ) {
    this.recordedAfter = live.position;
  }

  beforeEvent(event: LedgerEvent): void {
    this.afterEvent();
    this.changesOfLast = watchOutline(this.live, event);
  }

  /** Call it at the latest when the event is committed. */
  afterEvent(): void {
    if (!this.changesOfLast) return;
    this.recorded.set(this.live.position, this.changesOfLast());
    this.changesOfLast = undefined;
    if (this.recorded.size <= MOST_RECORDED_EVENTS) return;
    this.recorded = new Map();
    this.recordedAfter = this.live.position;
  }

  /** For the events after this position that are committed by now, in order. Nothing, while it must be asked again. */
  async after(position: number): Promise<((event: LedgerEvent) => OutlineChange[]) | undefined> {
    const { recorded, replayer } = this;
    const take = (event: LedgerEvent): OutlineChange[] => {
      const changes = recorded.get(event.position) ?? [];
      recorded.delete(event.position);
      return changes;
    };
    if (position >= this.recordedAfter) {
      this.replayed = undefined;
      return take;
    }
    const cluster = (this.replayed ??= await replayer.startFor(position));
    if (cluster.position < position) return void (await replayer.advance(cluster, position));
    return (event) => {
      take(event);
      const changes = watchOutline(cluster, event);
      evolve(cluster, event);
      return changes();
    };
  }
}
