import type { LedgerEvent } from '#contracts';
import type { Cluster } from '#domain/cluster';
import { Alarm, runUntil, type Head } from '#runtime';
import type { EventPages } from '../ledger/event-pages.js';
import type { GcsPorts } from '../ports.js';
import { Indexer } from './indexer.js';
import { OutlineSource } from './outline-source.js';
import { Replayer } from './replayer.js';
import { SnapshotKeeper } from './snapshot-keeper.js';

/** The background work waits for this share of a section, which is still in memory then. */
const BATCH_SHARE = 1 / 64;
const IDLE_MS = 3_600_000;
const RETRY = { delayMs: 500, maxDelayMs: 60_000 };

/** Follows the commits of one term with the history index and the kept snapshots. */
export class History {
  readonly indexer: Indexer;
  readonly replayer: Replayer;
  private readonly outlines: OutlineSource;
  private readonly keeper: SnapshotKeeper;
  private readonly alarms: Alarm[] = [];
  private head: number;
  private wokenAt: number;

  constructor(
    private readonly ports: GcsPorts,
    pages: EventPages,
    cluster: Cluster,
    head: Head,
  ) {
    this.replayer = new Replayer(ports, pages);
    this.outlines = new OutlineSource(cluster, this.replayer);
    this.indexer = new Indexer(ports, pages, this.outlines, head.epoch);
    this.keeper = new SnapshotKeeper(ports, pages, this.replayer, cluster, this.indexer.sectionEvents);
    this.head = this.wokenAt = head.position;
  }

  get positions(): { indexed: number; kept: number } {
    return { indexed: this.indexer.cursor.position, kept: this.keeper.position };
  }

  follow(ended: AbortSignal): void {
    ended.addEventListener('abort', () => this.wake());
    void this.repeat('cannot index the ledger', ended, async () => {
      await this.indexer.reach(this.head, () => ended.aborted);
      return false;
    });
    void this.repeat('cannot keep a snapshot', ended, () => this.keeper.keepNext(this.head));
  }

  beforeEvent(event: LedgerEvent): void {
    this.outlines.beforeEvent(event);
  }

  committed(position: number): void {
    this.outlines.afterEvent();
    this.head = position;
    if (position - this.wokenAt >= this.indexer.sectionEvents * BATCH_SHARE) this.wake();
  }

  private wake(): void {
    this.wokenAt = this.head;
    for (const alarm of this.alarms) alarm.ringWithin(0);
  }

  /** `step` says whether there is more to do at once. */
  private repeat(warning: string, ended: AbortSignal, step: () => Promise<boolean>): Promise<void> {
    const { host } = this.ports;
    const alarm = new Alarm(host.clock);
    this.alarms.push(alarm);
    return runUntil(host, { ...RETRY, warning, stopped: () => ended.aborted }, async () => {
      if (!(await step())) await alarm.sleep(IDLE_MS);
    });
  }
}
