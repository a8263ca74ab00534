import { ledgerFormat, type LedgerEntry, type LedgerEvent } from '#contracts';
import { Auditor } from '#domain/audit';
import { emptyCluster, evolve } from '#domain/cluster';
import type { Database } from '../world/database.js';
import type { World } from '../world/world.js';

/** Sees each commit as the database makes it, and audits it. */
export class Witness {
  auditor = new Auditor();
  /** Folded from the first event, never from a snapshot. */
  cluster = emptyCluster();
  events: LedgerEvent[] = [];
  /** What restores have taken away. No promise covers it. */
  readonly lost: LedgerEvent[] = [];
  /** Told of each new event, before `cluster` has it. */
  readonly listeners: ((event: LedgerEvent) => void)[] = [];
  restores = 0;
  /** The furthest position that any timeline has reached. */
  furthest = 0;

  constructor(
    private readonly world: World,
    ledger: Database,
  ) {
    ledger.observers.push(this);
  }

  committed(entries: LedgerEntry[], isNew = true): void {
    const { world, auditor } = this;
    for (const entry of entries) {
      const event = ledgerFormat.decode(entry);
      if (world.trace && isNew)
        world.note('ledger', `${event.position} ${event.type} ${JSON.stringify(event.data)}`);
      if (isNew) for (const listener of this.listeners) listener(event);
      auditor.see(entry, event);
      this.events.push(event);
      if (auditor.violationCount === 0) evolve(this.cluster, event);
    }
    auditor.end();
    this.furthest = Math.max(this.furthest, this.events.length);
    for (const { position, message } of auditor.violations) world.fail(`event ${position}: ${message}`);
  }

  restored(entries: LedgerEntry[]): void {
    this.restores++;
    this.lost.push(...this.events.slice(entries.length));
    [this.auditor, this.cluster, this.events] = [new Auditor(), emptyCluster(), []];
    this.committed(entries, false);
  }
}
