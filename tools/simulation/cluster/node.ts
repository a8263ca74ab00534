import type { NodeOffer } from '#contracts';
import { MemoryJournal, Worker, type JournalEntry } from '../../../apps/worker/core/index.js';
import type { Process } from '../world/process.js';
import { Program } from '../world/program.js';
import type { Sockets } from '../world/sockets.js';
import type { World } from '../world/world.js';
import { SimulatedMachine, type MachineObserver } from './machine.js';
import { GATEWAYS, KEEPALIVE_MS } from './settings.js';

class DiskJournal extends MemoryJournal {
  fullUntilMs = 0;

  constructor(private readonly world: World) {
    super(world.random.id(12));
  }

  override put(entry: JournalEntry): boolean {
    return this.world.nowMs >= this.fullUntilMs && super.put(entry);
  }
}

/** A machine, its disk, and the worker that runs there. */
export class SimulatedNode {
  readonly machine: SimulatedMachine;
  readonly program: Program;
  journal: DiskJournal;
  worker: Worker | undefined;
  /** Of its folder, on this boot. */
  lock: string;

  constructor(
    private readonly world: World,
    private readonly sockets: Sockets,
    observer: MachineObserver,
    private readonly settings: { node: string; token: string; offer: NodeOffer },
  ) {
    this.journal = new DiskJournal(world);
    this.lock = world.random.id(12);
    this.machine = new SimulatedMachine(world, settings.offer.resources.memoryBytes, observer);
    this.program = new Program(world, settings.node, (process) => this.boot(process));
  }

  /** Its peers hear nothing of it, and its journal loses writes that were not on disk. */
  powerOff(downMs: number): void {
    const { journal, world } = this;
    this.program.crash(downMs, false);
    this.machine.powerOff();
    this.lock = world.random.id(12);
    journal.incomplete = true;
    journal.fromAnotherBoot = true;
    for (const { attempt } of journal.entries()) if (world.random.chance(0.3)) journal.remove(attempt);
  }

  /** Another machine takes its name. */
  replace(downMs: number): void {
    this.powerOff(downMs);
    this.journal = new DiskJournal(this.world);
  }

  private boot(process: Process): () => Promise<unknown> {
    const worker = (this.worker = new Worker({
      host: process.host,
      settings: { ...this.settings, lock: this.lock, urls: GATEWAYS, keepaliveMs: KEEPALIVE_MS },
      dial: (url, listener) => this.sockets.dial(process, url, listener),
      journal: this.journal,
      machine: this.machine.portFor(process),
      archives: { write: () => undefined, remove: () => undefined },
    }));
    const left = worker.run().then(() => process.kill());
    return () => {
      worker.stop();
      return left;
    };
  }
}
