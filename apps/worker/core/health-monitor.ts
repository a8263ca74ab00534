import { repeat, type Cancel, type Clock } from '#runtime';
import type { Connection } from './connection.js';
import type { HealthCheck } from './ports.js';

/** Runs the health check, and tells the cluster what it finds. */
export class HealthMonitor {
  private problem: string | undefined;
  /** What the cluster was last told. */
  private told: string | undefined;
  private cancel: Cancel | undefined;
  private stopped = false;

  constructor(
    private readonly clock: Clock,
    private readonly connection: Connection,
    private readonly check: HealthCheck,
  ) {}

  /** Resolves after the first run. */
  async start(): Promise<void> {
    await this.run();
    if (!this.stopped) this.cancel = repeat(this.clock, this.check.intervalMs, () => this.run());
  }

  problemForHello(): string | undefined {
    return (this.told = this.problem);
  }

  /** A run may have ended between `hello` and `welcome`. */
  resume(): void {
    if (this.problem !== this.told) this.tell();
  }

  stop(): void {
    this.stopped = true;
    this.cancel?.();
  }

  private async run(): Promise<void> {
    this.problem = await this.check.run();
    if (this.connection.welcomed && (this.problem ?? this.told) !== undefined) this.tell();
  }

  private tell(): void {
    this.told = this.problem;
    this.connection.send({ type: 'health', problem: this.problem });
  }
}
