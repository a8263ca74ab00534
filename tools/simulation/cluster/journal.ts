import { MemoryJournal, type JournalEntry } from '../../../apps/worker/core/index.js';
import type { World } from '../world/world.js';
import type { SimulatedMachine } from './machine.js';

/** A journal as `FileJournal` and `recover` present it to a worker, whatever was done to its file. */
export class DiskJournal extends MemoryJournal {
  fullUntilMs = 0;
  /** How many entries it has ever had. */
  starts = 0;

  constructor(
    private readonly world: World,
    private readonly machine: SimulatedMachine,
    id = world.random.id(12),
  ) {
    super(id);
  }

  override put(entry: JournalEntry): boolean {
    if (this.world.nowMs < this.fullUntilMs) return false;
    if (!this.has(entry.attempt)) this.starts++;
    return super.put(entry);
  }

  override nextGeneration(): number {
    const { machine, world } = this;
    return (machine.generation = Math.max(machine.generation + 1, world.nowMs - machine.bootedAtMs));
  }

  copyFor(machine: SimulatedMachine): DiskJournal {
    const copy = new DiskJournal(this.world, machine, this.id);
    for (const entry of this.entries()) copy.put(entry);
    const { starts, incomplete, fromAnotherBoot } = this;
    return Object.assign(copy, { starts, incomplete, fromAnotherBoot });
  }

  loseLines(): void {
    this.incomplete = true;
    for (const { attempt } of this.entries()) if (this.world.random.chance(0.3)) this.remove(attempt);
  }

  /** Before a worker starts: adds the keepers and results that are on the machine, even on a full disk. */
  recover(): void {
    for (const { launch, terms, end } of this.machine.tasks.values()) {
      const { attempt, memoryBytes } = launch;
      if (this.has(attempt)) continue;
      const { graceMs, timeoutMs, leaseMs } = terms;
      super.put({ attempt, memoryBytes, graceMs, timeoutMs, leaseMs, startedAtMs: 0 });
      this.starts++;
      if (!end) this.incomplete = true;
    }
  }

  private has(attempt: string): boolean {
    return this.entries().some((entry) => entry.attempt === attempt);
  }
}
