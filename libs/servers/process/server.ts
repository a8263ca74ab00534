import { BerthError } from '#contracts';
import { until } from '../until.js';
import { logTail } from './log-file.js';
import { launch, type Program } from './program.js';
import { kill, terminate } from './signals.js';
import { isAlive, type ProcessId } from './table.js';

const STOP_GRACE_MS = 20_000;

/** One program, started and stopped by hand. It keeps its port and data from one start to the next. */
export class Server {
  private running?: ProcessId;

  constructor(
    private readonly program: Program,
    readonly logFile: string,
  ) {}

  get pid(): number | undefined {
    return this.running?.pid;
  }

  /** Returns once it is ready. */
  async start(): Promise<void> {
    if (this.running && isAlive(this.running)) return;
    await this.program.prepare?.();
    const running = (this.running = await launch(this.program, this.logFile));
    await until(() => {
      if (running && isAlive(running)) return this.program.isReady();
      throw new BerthError('start-failed', `${this.program.name} did not start:\n${logTail(this.logFile)}`);
    }, `${this.program.name} to start`);
  }

  async kill(): Promise<void> {
    if (this.running) await kill(this.running);
  }

  async stop(): Promise<void> {
    if (this.running) await terminate(this.running, this.program.stopSignal, STOP_GRACE_MS);
  }
}
