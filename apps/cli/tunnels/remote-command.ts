import { randomBytes } from 'node:crypto';
import type { Duplex, Readable } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import { getSystemErrorMap } from 'node:util';
import type { BerthClient } from '#client';
import { fields, frame, FRAME_HEADER_BYTES, MAX_FRAME_BODY_BYTES, readFrames, RELAY } from '#client/node';
import { BerthError, formatBytes, type OutputStream } from '#contracts';
import { CANNOT_EXECUTE, NOT_FOUND } from '../jobs/outcome.js';
import { InputWindow } from './input-window.js';
import { isLost, openTunnel, reopenAfterMs, type OpenOptions, type Tunnel } from './tunnel.js';

export interface CommandRequest {
  job: string;
  task?: number;
  command: string[];
  terminal?: { columns: number; rows: number };
  cwd?: string;
  /** Its whole environment, as `RELAY.surroundings` has it. By default, the task's. */
  env?: string[];
}

export interface CommandEnd {
  /** As a shell would give it. */
  exitCode: number;
  signal?: number;
  /** Why it did not start. */
  failure?: string;
}

const ACKNOWLEDGE_BYTES = 256 * 1024;
const REPEATED_SIGNALS = 8;
const HANG_UP_MS = 2000;
const TASK_ENDED = new BerthError('task-ended', 'its task has ended');

function checkedFrame(kind: string, what: string, body: string): Buffer {
  if (Buffer.byteLength(body) > MAX_FRAME_BODY_BYTES)
    throw new BerthError('invalid', `${what}: is over the limit of ${formatBytes(MAX_FRAME_BODY_BYTES)}`);
  return frame(kind, body);
}

function endOf(waitStatus: number): CommandEnd {
  const signal = waitStatus & 0x7f;
  return signal ? { exitCode: 128 + signal, signal } : { exitCode: waitStatus >> 8 };
}

function failureOf(told: string, [program]: string[]): CommandEnd {
  const [step, errno] = told.split(' ');
  const [code = 'errno', cause = errno] = getSystemErrorMap().get(-Number(errno)) ?? [];
  const action =
    step === 'program'
      ? `run ${JSON.stringify(program)}`
      : step === 'terminal'
        ? 'open a terminal'
        : 'make a process';
  const exitCode = step === 'program' && code === 'ENOENT' ? NOT_FOUND : CANNOT_EXECUTE;
  return { exitCode, failure: `cannot ${action}: ${cause} (${code})` };
}

/**
 * One command beside a task. It is never started twice, since a second run could do harm. When its tunnel is lost, it is
 * rejoined through another, and each side sends again what the other lacks.
 */
export class RemoteCommand {
  readonly input: InputWindow;
  private readonly name = [randomBytes(16).toString('hex'), randomBytes(16).toString('hex')];
  private readonly leaving = new AbortController();
  private readonly signals: Buffer[] = [];
  private link?: { tunnel: Tunnel; relay: Duplex };
  private receivedBytes = 0;
  private acknowledgedBytes = 0;

  /** `source` is paused while the command lags behind its input. */
  constructor(
    private readonly client: BerthClient,
    private readonly request: CommandRequest,
    source?: Pick<Readable, 'pause' | 'resume'>,
  ) {
    this.input = new InputWindow(source);
  }

  /** `isPatient` is asked after each tunnel that is lost before the command could be sent. */
  async start(options: Omit<OpenOptions, 'signal'>, isPatient = (): boolean => true): Promise<void> {
    const { command, terminal, cwd = '', env = ['*'] } = this.request;
    const { columns = 0, rows = 0 } = terminal ?? {};
    const term = terminal ? process.env.TERM || 'xterm' : '';
    const opening = [
      frame(RELAY.name, fields(...this.name)),
      checkedFrame(RELAY.surroundings, 'the environment', fields(cwd, ...env)),
      checkedFrame(RELAY.start, 'command', fields(columns, rows, term, ...command)),
    ];
    await this.connect(Buffer.concat(opening), options, (error) => isLost(error) && isPatient());
  }

  /** Gives its end once all its output is printed. */
  async follow(print: (stream: OutputStream, data: Buffer) => Promise<void>): Promise<CommandEnd> {
    for (;;) {
      try {
        return await this.read(print);
      } catch (error) {
        const wasCutOff = isLost(error) || this.link?.tunnel.isSilent;
        if (!wasCutOff || this.leaving.signal.aborted) throw error;
      }
      await this.rejoin();
    }
  }

  /** Its name is without SIG. */
  signal(name: string): void {
    const sent = frame(RELAY.signal, fields(name, this.signals.length + 1));
    this.signals.push(sent);
    this.write(sent);
  }

  write(data: Buffer): void {
    if (this.link?.relay.writable) this.link.relay.write(data);
  }

  /** Hangs up the command, if it still runs. */
  async close(): Promise<void> {
    this.leaving.abort();
    const { tunnel, relay } = this.link ?? {};
    if (relay?.writable) {
      const sent = new Promise((resolve) => relay.write(frame(RELAY.hangUp), resolve));
      await Promise.race([sent, sleep(HANG_UP_MS, undefined, { ref: false })]);
    }
    await tunnel?.close();
  }

  private async read(print: (stream: OutputStream, data: Buffer) => Promise<void>): Promise<CommandEnd> {
    // Leaving the loop must not close the stream, on which the relay is yet to hear that its end has come.
    const chunks = this.link?.relay.iterator({ destroyOnReturn: false }) as AsyncIterable<Buffer>;
    for await (const { kind, body } of readFrames(chunks)) {
      if (kind === RELAY.stdout) await print('stdout', body);
      else if (kind === RELAY.stderr) await print('stderr', body);
      else if (kind === RELAY.taken) this.input.taken(Number(body.toString()));
      else if (kind === RELAY.exit) return endOf(Number(body.toString()));
      else if (kind === RELAY.failed) return failureOf(body.toString(), this.request.command);
      else if (kind === RELAY.problem) throw new BerthError('refused', body.toString());
      this.receivedBytes += FRAME_HEADER_BYTES + body.length;
      if (this.receivedBytes - this.acknowledgedBytes < ACKNOWLEDGE_BYTES) continue;
      this.acknowledgedBytes = this.receivedBytes;
      this.write(frame(RELAY.acknowledge, String(this.receivedBytes)));
    }
    throw TASK_ENDED;
  }

  private async rejoin(): Promise<void> {
    const { job, task } = this.request;
    const patience = { retryForMs: Infinity, signal: this.leaving.signal };
    const onWait = async (): Promise<void> => {
      const { tasks } = await this.client.query('task.list', { job, tasks: task, limit: 1 }, patience);
      if (tasks[0]?.serial === undefined) throw TASK_ENDED;
    };
    void this.link?.tunnel.close();
    const opening = frame(RELAY.rejoin, fields(...this.name, this.receivedBytes, this.input.offset));
    // A task that is paused for its lease refuses.
    await this.connect(
      opening,
      { ...patience, onWait },
      (error) => error.code === 'refused' || isLost(error),
    );
  }

  private async connect(
    opening: Buffer,
    options: OpenOptions,
    mayRetry: (error: BerthError) => boolean,
  ): Promise<void> {
    const { job, task } = this.request;
    const { signal } = this.leaving;
    for (let failures = 0; ; failures++) {
      const tunnel = await openTunnel(this.client, { job, task, kind: 'exec' }, { ...options, signal });
      try {
        if (this.link && this.link.tunnel.opened.attempt !== tunnel.opened.attempt) throw TASK_ENDED;
        const relay = await tunnel.connect();
        signal.throwIfAborted();
        this.link = { tunnel, relay };
        tunnel.stale.addEventListener('abort', () => tunnel.isSilent && void tunnel.close());
        relay.write(Buffer.concat([opening, ...this.signals.slice(-REPEATED_SIGNALS)]));
        return this.input.sendTo(relay);
      } catch (error) {
        await tunnel.close();
        if (!mayRetry(error as BerthError)) throw error;
      }
      await sleep(reopenAfterMs(failures), undefined, { signal });
    }
  }
}
