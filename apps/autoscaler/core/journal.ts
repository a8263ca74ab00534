import {
  BerthError,
  scalingFormat,
  type Cursor,
  type LedgerEntry,
  type ScalingEvent,
  type ScalingFact,
} from '#contracts';
import { evolveFleet, snapshotFleet, type Fleet } from '#domain/scaling';
import { chain, eventText, type Head } from '#runtime';
import type { AutoscalerPorts, TermObserver } from './ports.js';

const SNAPSHOT_EVERY = 2000;

/**
 * The fleet of one term, and the writer of its events.
 *
 * `record` changes the fleet at once, so that the next decision sees it. Nothing outside may be
 * touched or told before `commit` has resolved: it proves that all so far is stored, and that this
 * process still led. After one failure every later commit fails too.
 */
export class Journal {
  private tip: Cursor;
  private closed = false;
  private gathered: { entry: LedgerEntry; event: ScalingEvent }[] = [];
  private last: Promise<void> = Promise.resolve();
  private next: Promise<void> | undefined;

  constructor(
    private readonly ports: Pick<AutoscalerPorts, 'host' | 'store' | 'settings'>,
    public head: Head,
    readonly fleet: Fleet,
    private snapshotAt: number,
    private readonly observer: TermObserver & { failed(error: unknown): void },
  ) {
    this.tip = head;
  }

  /** Of the last event that was recorded, committed or not. */
  get position(): number {
    return this.tip.position;
  }

  /** Calls that outlast the term then change nothing, and start nothing more. */
  close(): void {
    this.closed = true;
  }

  /** `command` says what brought the facts about. */
  record(command: string, facts: readonly ScalingFact[]): void {
    if (facts.length === 0) return;
    const time = new Date(this.ports.host.clock.now()).toISOString();
    for (const fact of facts) {
      const position = this.tip.position + 1;
      const envelope = {
        position,
        type: fact.type,
        version: scalingFormat.versionOf(fact.type),
        time,
        actor: 'autoscaler',
        cause: { command },
      };
      const event: ScalingEvent = { ...envelope, ...fact };
      const entry = chain(this.tip, eventText(event));
      this.tip = entry;
      this.gathered.push({ entry, event });
      evolveFleet(this.fleet, event);
    }
    void this.commit();
  }

  commit(): Promise<void> {
    if (this.next) return this.next;
    const next = this.last.then(() => this.append());
    next.catch((error: unknown) => this.observer.failed(error));
    this.last = next;
    this.next = next;
    return next;
  }

  private async append(): Promise<void> {
    const { store, settings, host } = this.ports;
    const batch = this.gathered;
    const { position, hash } = this.tip;
    this.gathered = [];
    this.next = undefined;
    const due = position - this.snapshotAt >= (settings.snapshotEvery ?? SNAPSHOT_EVERY);
    const chunks = due ? snapshotFleet(this.fleet) : undefined;
    const entries = batch.map(({ entry }) => entry);
    if (this.closed || !(await store.append(this.head, { entries, replies: [], records: [] })))
      throw new BerthError('unavailable', 'this autoscaler no longer leads');
    this.head = { epoch: this.head.epoch, position, hash };
    if (batch.length > 0)
      this.observer.committed(
        entries,
        batch.map(({ event }) => event),
      );
    if (!chunks) return;
    this.snapshotAt = position;
    store
      .saveSnapshot({ position, hash }, chunks)
      .catch((err: unknown) => host.log.warn({ err }, 'cannot save a snapshot'));
  }
}
