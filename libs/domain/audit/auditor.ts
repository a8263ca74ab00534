import { hash as digest } from 'node:crypto';
import { eventData, GENESIS, ledgerFormat, UnreadableEvent } from '#contracts';
import type { Cursor, EventFormat, LedgerEntry, LedgerEvent, StoredEvent } from '#contracts';
import { AccountCheck } from './accounts.js';
import { decodeBooks, encodeBooks, type Books } from './books.js';
import { CapacityCheck } from './capacity.js';
import { DependencyCheck } from './dependencies.js';
import { GangCheck } from './gangs.js';
import { IdempotencyCheck } from './idempotency.js';
import { ImageCheck } from './images.js';
import { unsettled } from './liveness.js';
import { NodeCheck } from './nodes.js';
import { OverlapCheck } from './overlap.js';
import { PreemptionCheck } from './preemptions.js';
import { QueueAheadCheck } from './queue-ahead.js';
import { statesOf, TaskCheck } from './tasks.js';
import { UnixAccountCheck } from './unix-accounts.js';

/** One bad event tends to upset many after it. */
const KEPT_VIOLATIONS = 20;
/** Raise it when a check changes a rule, or what one of its fields holds. A new check, field or type of event needs no raise. */
const BOOKS_VERSION = 1;

export interface Violation {
  position: number;
  message: string;
}

/** Checks any store: positions have no gaps, each hash covers all before it, and every event can be read. */
export class ChainAuditor<Event extends StoredEvent> {
  head: Cursor = GENESIS;
  /** The first ones. */
  readonly violations: Violation[] = [];
  violationCount = 0;
  /** Past an event that cannot be read, only the hashes can be checked. */
  protected readable = true;

  constructor(private readonly format: EventFormat<Event>) {}

  /** Returns the event, if it and all before it can be read. `parsed` saves parsing the text again. */
  see(entry: LedgerEntry, parsed?: StoredEvent): Event | undefined {
    this.checkHash(entry);
    if (!this.readable) return undefined;
    try {
      const event = parsed ? this.format.upcast(parsed) : this.format.decode(entry);
      if (event.position !== entry.position) this.report(`the event says that it is at ${event.position}`);
      return event;
    } catch (error) {
      this.readable = false;
      this.report(error instanceof UnreadableEvent ? error.problem : String(error));
      return undefined;
    }
  }

  /** All that it knows, as JSON. */
  books(): Books {
    return encodeBooks(this.owners(), [this.format, this.report]);
  }

  /** Has a new auditor go on where the one that gave these books was. They must be of this `booksVersion`. */
  restore(books: Books): void {
    decodeBooks(books, this.owners(), [this.format, this.report]);
  }

  /** The objects whose fields are its books. */
  protected owners(): object[] {
    return [this];
  }

  protected readonly report = (message: string, position = this.head.position): void => {
    this.violationCount++;
    if (this.violations.length < KEPT_VIOLATIONS) this.violations.push({ position, message });
  };

  private checkHash({ position, hash, text }: LedgerEntry): void {
    const previous = this.head;
    const expected = previous.position + 1;
    this.head = { position, hash };
    if (position > expected) this.report(`the event is missing; the next one is at ${position}`, expected);
    else if (position !== expected)
      this.report(`the event is repeated or out of order; it follows ${previous.position}`);
    else if (digest('sha256', previous.hash + text) !== hash)
      this.report('the hash does not match; the event was changed after it was written');
  }
}

/** Checks a ledger's invariants, an event at a time, in memory that follows the live state and the jobs that did not succeed. */
export class Auditor extends ChainAuditor<LedgerEvent> {
  private readonly nodes = new NodeCheck(this.report);
  private readonly accounts = new AccountCheck(this.report);
  private readonly tasks = new TaskCheck(this.report, this.nodes);
  private readonly capacity = new CapacityCheck(this.report, this.nodes, this.accounts, this.tasks);
  private readonly preemptions = new PreemptionCheck(this.report, this.accounts, this.tasks, this.capacity);
  private readonly dependencies = new DependencyCheck(this.report, this.tasks);
  private readonly gangs = new GangCheck(this.report);
  private readonly checks = [
    this.preemptions,
    this.nodes,
    this.accounts,
    this.capacity,
    this.dependencies,
    this.tasks,
    this.gangs,
    new OverlapCheck(this.report),
    new QueueAheadCheck(this.report, this.tasks),
    new ImageCheck(this.report),
    new IdempotencyCheck(this.report),
    new UnixAccountCheck(this.report),
  ];
  private latest: LedgerEvent | undefined;

  constructor() {
    super(ledgerFormat);
  }

  override see(entry: LedgerEntry, parsed?: StoredEvent): LedgerEvent | undefined {
    const event = super.see(entry, parsed);
    if (!event) return undefined;
    this.latest = event;
    try {
      for (const check of this.checks) check.see(event);
    } catch (error) {
      this.report(`the event is malformed (${(error as Error).message})`);
    }
    return event;
  }

  /** Call it where a commit ends: a gang, a group or a preemption that is there in part will never be whole. */
  end(): void {
    if (!this.readable) return;
    this.gangs.endRun();
    this.preemptions.endRun();
  }

  protected override owners(): object[] {
    return [this, ...this.checks];
  }

  /** What is still to be done, as of the latest event. It must come to nothing once faults have stopped and the cluster is at rest. */
  unsettled(): string[] {
    const nowMs = Date.parse(this.latest?.time ?? '');
    const eligible = this.tasks
      .waiting()
      .filter(([, job]) =>
        [...statesOf(job).in('waiting')].some((task) => !this.dependencies.waitOf(job, task)),
      );
    return [
      ...unsettled([...this.nodes.byName.values()], eligible, this.accounts, (job, node) =>
        this.tasks.meetsMaintenance(job, node, nowMs),
      ),
      ...this.preemptions.waiting().map((name) => `room is still kept for ${name}`),
    ];
  }
}

/** Books of another version cannot be restored. */
export function booksVersion(): string {
  const types = Object.keys(eventData).map((type) => [
    type,
    ledgerFormat.versionOf(type as LedgerEvent['type']),
  ]);
  return digest('sha256', JSON.stringify([BOOKS_VERSION, types, new Auditor().books()]));
}
