import { eventData, type Cursor, type LedgerEntry, type LedgerEvent } from '#contracts';
import { CapacityCheck } from './capacity.js';
import { ChainCheck, type Violation } from './chain.js';
import type { Check } from './check.js';
import { CommandsCheck } from './commands.js';
import { TasksCheck } from './tasks.js';
import { unsettled } from './unsettled.js';
import { WholenessCheck } from './wholeness.js';

/** One bad event tends to upset many after it. */
const KEPT_VIOLATIONS = 20;

/** Checks a ledger's invariants, an event at a time, in memory that follows the live state. */
export class Auditor {
  /** The first ones. */
  readonly violations: Violation[] = [];
  violationCount = 0;
  private readonly chain = new ChainCheck();
  private readonly capacity = new CapacityCheck();
  private readonly tasks = new TasksCheck();
  private readonly checks: Check[] = [this.capacity, this.tasks, new WholenessCheck(), new CommandsCheck()];

  get head(): Cursor {
    return this.chain.head;
  }

  /** `event` saves parsing the text again. */
  see(entry: LedgerEntry, event?: LedgerEvent): void {
    const broken = this.chain.see(entry);
    if (broken) this.record(broken);
    try {
      event ??= JSON.parse(entry.text) as LedgerEvent;
      if (event.position !== entry.position) this.complain(`the event says that it is at ${event.position}`);
      if (!Object.hasOwn(eventData, event.type))
        return this.complain(`the event has the unknown type ${event.type}`);
      for (const check of this.checks) check.see(event, this.complain);
    } catch (error) {
      this.complain(`the event is malformed (${(error as Error).message})`);
    }
  }

  /** Call it where a commit ends: a gang or group that is placed in part there will never be whole. */
  end(): void {
    for (const check of this.checks) check.end?.(this.complain);
  }

  /** What is still to be done. It must come to nothing once faults have stopped and the cluster is at rest. */
  unsettled(): string[] {
    return unsettled([...this.capacity.nodes.byName.values()], this.tasks.waiting());
  }

  private readonly complain = (message: string): void =>
    this.record({ position: this.head.position, message });

  private record(violation: Violation): void {
    if (this.violationCount++ < KEPT_VIOLATIONS) this.violations.push(violation);
  }
}
