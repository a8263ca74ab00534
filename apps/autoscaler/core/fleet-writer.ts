import {
  BerthError,
  scalingFormat,
  type Cursor,
  type LedgerEntry,
  type ScalingEvent,
  type ScalingFact,
} from '#contracts';
import { evolveFleet, snapshotFleet, type Fleet } from '#domain/scaling';
import { chain, eventText, type Head, type Loaded } from '#runtime';
import type { AutoscalerPorts, OnCommitted } from './ports.js';

const SNAPSHOT_EVERY = 2000;

/**
 * The fleet of one term, and the writer of its events.
 *
 * `record` changes the fleet at once, so that the next decision sees it. Nothing outside may be
 * touched or told before `commit` has resolved: it proves that all so far is stored, and that this
 * process still led. After one failure, or the end of the term, every later commit fails.
 */
export class FleetWriter {
  readonly fleet: Fleet;
  private tip: Cursor;
  private snapshotPosition: number;
  private readonly entries: LedgerEntry[] = [];
  private readonly events: ScalingEvent[] = [];
  private last: Promise<void> = Promise.resolve();
  private next: Promise<void> | undefined;

  constructor(
    private readonly ports: Pick<AutoscalerPorts, 'host' | 'store' | 'settings'>,
    public head: Head,
    loaded: Loaded<Fleet>,
    private readonly term: { ended: AbortSignal; committed: OnCommitted; failed(error: unknown): void },
  ) {
    this.fleet = loaded.state;
    this.snapshotPosition = loaded.snapshotPosition;
    this.tip = head;
  }

  /** Of the last event that was recorded, committed or not. */
  get position(): number {
    return this.tip.position;
  }

  /** `command` says what brought the facts about. */
  record(command: string, facts: readonly ScalingFact[]): void {
    if (facts.length === 0) return;
    const time = new Date(this.ports.host.clock.now()).toISOString();
    for (const fact of facts) {
      const header = {
        position: this.position + 1,
        type: fact.type,
        version: scalingFormat.versionOf(fact.type),
      };
      const event: ScalingEvent = { ...header, time, actor: 'autoscaler', cause: { command }, ...fact };
      const entry = chain(this.tip, eventText(event));
      this.tip = entry;
      this.entries.push(entry);
      this.events.push(event);
      evolveFleet(this.fleet, event);
    }
    void this.commit();
  }

  commit(): Promise<void> {
    if (this.next) return this.next;
    this.next = this.last.then(() => this.append());
    this.next.catch((error: unknown) => this.term.failed(error));
    this.last = this.next;
    return this.next;
  }

  private async append(): Promise<void> {
    const { store, settings, host } = this.ports;
    const { position, hash } = this.tip;
    const entries = this.entries.splice(0);
    const events = this.events.splice(0);
    this.next = undefined;
    const due = position - this.snapshotPosition >= (settings.snapshotEvery ?? SNAPSHOT_EVERY);
    const chunks = due ? snapshotFleet(this.fleet) : undefined;
    if (this.term.ended.aborted || !(await store.append(this.head, { entries, replies: [], records: [] })))
      throw new BerthError('unavailable', 'this autoscaler no longer leads');
    this.head = { epoch: this.head.epoch, position, hash };
    if (entries.length > 0) this.term.committed(entries, events);
    if (!chunks) return;
    this.snapshotPosition = position;
    store
      .saveSnapshot({ position, hash }, chunks)
      .catch((err: unknown) => host.log.warn({ err }, 'cannot save a snapshot'));
  }
}
