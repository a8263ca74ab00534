import { Process, type Address } from './process.js';
import type { World } from './world.js';

const RESTART_MS = 300;

/** Starts the logic in a process, and returns what SIGTERM does to it. */
export type Boot = (process: Process) => () => unknown;

/** A program under a supervisor, which starts it again whenever it has ended. */
export class Program implements Address {
  skewMs = 0;
  leapMs = 0;
  process: Process | undefined;
  private terminate: (() => unknown) | undefined;
  private downUntilMs = 0;

  constructor(
    private readonly world: World,
    readonly name: string,
    private readonly boot: Boot,
  ) {
    world.after(0, () => this.start());
  }

  /** With `Infinity` it stays down. */
  crash(downMs: number, closesSockets = true): void {
    this.downUntilMs = Math.max(this.downUntilMs, this.world.nowMs + downMs);
    this.process?.kill(closesSockets);
  }

  suspend(forMs: number): void {
    this.downUntilMs = Math.max(this.downUntilMs, this.world.nowMs + forMs);
    this.process?.suspend(forMs);
  }

  stop(): void {
    const { process, terminate } = this;
    this.terminate = undefined;
    if (terminate) process?.after(0, () => void Promise.allSettled([terminate()]).then(() => process.kill()));
  }

  private start(): void {
    const { world } = this;
    if (this.downUntilMs === Infinity) return;
    if (this.downUntilMs > world.nowMs) {
      world.after(this.downUntilMs - world.nowMs, () => this.start());
      return;
    }
    const process = new Process(world, this);
    this.process = process;
    process.onExit.add(() => {
      this.process = undefined;
      world.after(RESTART_MS, () => this.start());
    });
    this.terminate = this.boot(process);
  }
}
