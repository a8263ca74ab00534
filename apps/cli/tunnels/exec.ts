import type { Duplex, Readable } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import { getSystemErrorMap } from 'node:util';
import type { BerthClient } from '#client';
import { fields, frame, MAX_FRAME_BODY_BYTES, readFrames, RELAY } from '#client/node';
import { BerthError, formatBytes, type JobDetail } from '#contracts';
import { kindOfInput, openInput } from '../jobs/input/source.js';
import { CANNOT_EXECUTE, NOT_FOUND, signalExitCode } from '../jobs/outcome.js';
import { MOMENT_MS, whyWaiting } from '../jobs/watch.js';
import { EXIT, onFailedWrite } from '../output/errors.js';
import { note } from '../output/print.js';
import { Screen } from '../output/screen.js';
import { InputWindow } from './input-window.js';
import { CTRL_D, Keyboard, sendSizes, terminalSize } from './keyboard.js';
import { isLost, openTunnel, reopenAfterMs, type Tunnel } from './tunnel.js';

export interface ExecRequest {
  job: string;
  task?: number;
  command: string[];
  pty: boolean;
  stdin: boolean;
}

/** How long a task that is about to start, or a worker that is out of reach, is waited for. */
const PATIENCE_MS = 15_000;
const FORWARDED_SIGNALS = ['SIGINT', 'SIGTERM', 'SIGQUIT', 'SIGUSR1', 'SIGUSR2'] as const;
/** The way out when a command ignores signals, or they cannot reach it. */
const INSISTENCE = { signals: 3, withinMs: 2000 };
const LOSSES: Record<string, string | undefined> = {
  'unknown-tunnel': 'gcs has changed its leader, or has not heard from us for two minutes',
  'tunnel-closed': 'its task has ended, or its worker has gone',
};

function startFrame({ command, pty }: ExecRequest): Buffer {
  const { columns, rows } = pty ? terminalSize() : { columns: 0, rows: 0 };
  const body = fields(columns, rows, pty ? process.env.TERM || 'xterm' : '', ...command);
  if (Buffer.byteLength(body) > MAX_FRAME_BODY_BYTES)
    throw new BerthError('invalid', `command: is over the limit of ${formatBytes(MAX_FRAME_BODY_BYTES)}`);
  return frame(RELAY.start, body);
}

async function connect(client: BerthClient, { job, task }: ExecRequest): Promise<[Tunnel, Duplex]> {
  const startedAtMs = performance.now();
  const waitedMs = (): number => performance.now() - startedAtMs;
  const onWait = async (refusal: BerthError, { tasks }: JobDetail): Promise<void> => {
    const reason = waitedMs() > MOMENT_MS && tasks.running === 0 && (await whyWaiting(client, job));
    if (reason) throw new BerthError('not-running', `${job}: ${reason}`);
    if (waitedMs() > PATIENCE_MS) throw refusal;
  };
  for (let failures = 0; ; failures++) {
    const tunnel = await openTunnel(client, { job, task, kind: 'exec' }, { onWait });
    try {
      return [tunnel, await tunnel.connect()];
    } catch (error) {
      await tunnel.close();
      if (!isLost(error) || waitedMs() > PATIENCE_MS) throw error;
    }
    await sleep(reopenAfterMs(failures));
  }
}

/** One command, from its start frame on. It is never started again: a second run could do harm. */
class RemoteCommand {
  private readonly source?: Readable;
  private readonly input: InputWindow;
  private readonly screen = new Screen();
  private keyboard?: Keyboard;
  private interruptsAtMs: number[] = [];
  private isLeaving = false;

  constructor(
    private readonly tunnel: Tunnel,
    private readonly relay: Duplex,
    private readonly request: ExecRequest,
  ) {
    const kind = request.stdin ? kindOfInput() : undefined;
    this.source = kind && (request.pty ? process.stdin : openInput(kind));
    this.input = new InputWindow(this.source);
  }

  async run(): Promise<number> {
    this.input.sendTo(this.relay);
    this.readInput();
    if (this.request.pty) sendSizes(this.relay);
    process.on('SIGHUP', this.hangUp);
    for (const signal of FORWARDED_SIGNALS) process.on(signal, this.forward);
    onFailedWrite(() => this.tunnel.close());
    try {
      return await this.printOutput();
    } catch (error) {
      this.keyboard?.abandon();
      if (this.isLeaving) return EXIT.failure;
      if (!isLost(error)) throw error;
      const cause = LOSSES[error.code] ?? error.message;
      throw new BerthError(error.code, `lost the command, whose output may be incomplete: ${cause}`);
    } finally {
      await this.screen.close();
      this.keyboard?.release();
      this.source?.destroy();
      await this.tunnel.close();
    }
  }

  private readInput(): void {
    const { source, request } = this;
    const add = (data: Buffer): void => this.input.add(data);
    const error = (cause: Error): void => {
      note(`cannot read standard input: ${cause.message}`);
      this.leave(EXIT.failure);
    };
    if (request.pty && source)
      this.keyboard = new Keyboard({ keys: add, end: add, error, escape: this.escape });
    else if (request.pty) add(Buffer.from(CTRL_D));
    else if (!source) this.input.close();
    else
      source
        .on('data', add)
        .on('end', () => this.input.close())
        .on('error', error);
  }

  private async printOutput(): Promise<number> {
    for await (const { kind, body } of readFrames(this.relay)) {
      if (kind === RELAY.stdout) await this.screen.write('stdout', [body]);
      else if (kind === RELAY.stderr) await this.screen.write('stderr', [body]);
      else if (kind === RELAY.taken) this.input.taken(Number(body.toString()));
      else if (kind === RELAY.exit) return exitCodeOf(Number(body.toString()));
      else if (kind === RELAY.failed) return this.explainFailure(body.toString());
      else if (kind === RELAY.problem) throw new BerthError('refused', body.toString());
    }
    throw new BerthError('not-running', 'its task has ended');
  }

  private explainFailure(failure: string): number {
    const [step, errno] = failure.split(' ');
    const [code = 'errno', cause = errno] = getSystemErrorMap().get(-Number(errno)) ?? [];
    const program = `run ${JSON.stringify(this.request.command[0])}`;
    const action = step === 'program' ? program : step === 'terminal' ? 'open a terminal' : 'make a process';
    note(`cannot ${action}: ${cause} (${code})`);
    return step === 'program' && code === 'ENOENT' ? NOT_FOUND : CANNOT_EXECUTE;
  }

  private readonly forward = (signal: NodeJS.Signals): void => {
    this.relay.write(frame(RELAY.signal, signal.slice('SIG'.length)));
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
    this.isLeaving = true;
    this.keyboard?.abandon();
    void this.tunnel.close().then(() => process.off('SIGHUP', this.hangUp).kill(process.pid, 'SIGHUP'));
  };

  private leave(exitCode: number): void {
    this.isLeaving = true;
    void this.tunnel.close().then(() => process.exit(exitCode));
  }
}

function exitCodeOf(waitStatus: number): number {
  const signal = waitStatus & 0x7f;
  return signal ? 128 + signal : waitStatus >> 8;
}

/** Runs a command beside a task as if it were a local process, and gives its exit code. */
export async function exec(client: BerthClient, request: ExecRequest): Promise<number> {
  const start = startFrame(request);
  const [tunnel, relay] = await connect(client, request);
  relay.write(start);
  return new RemoteCommand(tunnel, relay, request).run();
}
