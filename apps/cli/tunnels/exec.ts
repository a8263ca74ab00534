import type { Readable } from 'node:stream';
import type { BerthClient } from '#client';
import { BerthError, type JobDetail } from '#contracts';
import { kindOfInput, openInput } from '../jobs/input/source.js';
import { signalExitCode } from '../jobs/outcome.js';
import { MOMENT_MS, whyWaiting } from '../jobs/watch.js';
import { EXIT, onFailedWrite } from '../output/errors.js';
import { note } from '../output/print.js';
import { Screen } from '../output/screen.js';
import { CTRL_D, Keyboard, sendSizes, terminalSize } from './keyboard.js';
import { RemoteCommand, type CommandRequest } from './remote-command.js';

export interface ExecRequest extends Omit<CommandRequest, 'terminal'> {
  pty: boolean;
  stdin: boolean;
  /** Awaited before this process exits without the command's end. */
  onLeave?(): Promise<void>;
}

/** How long a task that is about to start, or a worker that is out of reach, is waited for. */
const PATIENCE_MS = 15_000;
const FORWARDED_SIGNALS = ['SIGINT', 'SIGTERM', 'SIGQUIT', 'SIGUSR1', 'SIGUSR2'] as const;
/** The way out when a command ignores signals, or they cannot reach it. */
const INSISTENCE = { signals: 3, withinMs: 2000 };

/** Joins a command to our own streams and signals. */
class Execution {
  private readonly source?: Readable;
  private readonly command: RemoteCommand;
  private readonly screen = new Screen();
  private keyboard?: Keyboard;
  private interruptsAtMs: number[] = [];
  private isLeaving = false;

  constructor(
    private readonly client: BerthClient,
    private readonly request: ExecRequest,
  ) {
    const kind = request.stdin ? kindOfInput() : undefined;
    this.source = kind && (request.pty ? process.stdin : openInput(kind));
    const terminal = request.pty ? terminalSize() : undefined;
    this.command = new RemoteCommand(client, { ...request, terminal }, this.source);
  }

  async run(): Promise<number> {
    const { command, screen } = this;
    try {
      await this.start();
      this.readInput();
      if (this.request.pty) sendSizes(command);
      process.on('SIGHUP', this.hangUp);
      for (const signal of FORWARDED_SIGNALS) process.on(signal, this.forward);
      onFailedWrite(() => this.close());
      const { exitCode, failure } = await command.follow((stream, data) => screen.write(stream, [data]));
      if (failure) note(failure);
      return exitCode;
    } catch (error) {
      this.keyboard?.abandon();
      if (this.isLeaving) return EXIT.failure;
      throw error;
    } finally {
      await screen.close();
      this.keyboard?.release();
      this.source?.destroy();
      await command.close();
    }
  }

  private start(): Promise<void> {
    const { job } = this.request;
    const startedAtMs = performance.now();
    const waitedMs = (): number => performance.now() - startedAtMs;
    const onWait = async (refusal: BerthError, { tasks }: JobDetail): Promise<void> => {
      const reason = waitedMs() > MOMENT_MS && tasks.running === 0 && (await whyWaiting(this.client, job));
      if (reason) throw new BerthError('not-running', `${job}: ${reason}`);
      if (waitedMs() > PATIENCE_MS) throw refusal;
    };
    return this.command.start({ onWait }, () => waitedMs() <= PATIENCE_MS);
  }

  private readInput(): void {
    const { source, request } = this;
    const { input } = this.command;
    const add = (data: Buffer): void => input.add(data);
    const error = (cause: Error): void => {
      note(`cannot read standard input: ${cause.message}`);
      this.leave(EXIT.failure);
    };
    if (request.pty && source)
      this.keyboard = new Keyboard({ keys: add, end: add, error, escape: this.escape });
    else if (request.pty) add(Buffer.from(CTRL_D));
    else if (!source) input.close();
    else
      source
        .on('data', add)
        .on('end', () => input.close())
        .on('error', error);
  }

  private readonly forward = (signal: NodeJS.Signals): void => {
    this.command.signal(signal.slice('SIG'.length));
    if (signal !== 'SIGINT' && signal !== 'SIGTERM') return;
    const nowMs = performance.now();
    this.interruptsAtMs = [
      ...this.interruptsAtMs.filter((atMs) => nowMs - atMs < INSISTENCE.withinMs),
      nowMs,
    ];
    if (this.interruptsAtMs.length >= INSISTENCE.signals) this.leave(signalExitCode(signal));
  };

  private readonly escape = (): void => {
    this.keyboard?.abandon();
    note('hung up the command');
    this.leave(EXIT.failure);
  };

  /** Dies of the signal, as Node crashes if it exits in the ordinary way from a terminal that has hung up. */
  private readonly hangUp = (): void => {
    this.keyboard?.abandon();
    void this.close().then(() => process.off('SIGHUP', this.hangUp).kill(process.pid, 'SIGHUP'));
  };

  private leave(exitCode: number): void {
    void this.close().then(() => process.exit(exitCode));
  }

  private async close(): Promise<void> {
    this.isLeaving = true;
    await this.command.close();
    await this.request.onLeave?.();
  }
}

/** Runs a command beside a task as if it were a local process, and gives its exit code. */
export function exec(client: BerthClient, request: ExecRequest): Promise<number> {
  return new Execution(client, request).run();
}
