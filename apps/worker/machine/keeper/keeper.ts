import { Socket } from 'node:net';
import { constants } from 'node:os';
import type { Duplex } from 'node:stream';
import { setTimeout as delay } from 'node:timers/promises';
import type { AssignedSignal, SignalName } from '#contracts';
import type { Stop } from '../../core/index.js';
import { identify, isAlive, type ProcessIdentity, signalAll } from '../processes.js';
import type { KeeperFolder } from './keeper-folder.js';
import {
  decodeLine,
  encodeFrame,
  type Enforced,
  KEEPER_PROTOCOL_VERSION,
  type KeeperHello,
  type KeeperMessage,
  type KeeperRequest,
  type KeeperResult,
  type RelayKind,
  type RunRequest,
} from './protocol.js';
import { openRelay } from './relay.js';

const POLL_MS = 100;
/** A keeper whose socket was deleted makes a new one within a second. */
const ANSWER_MS = 10_000;

/** A living keeper that an earlier worker started. */
export interface Survivor {
  identity: ProcessIdentity;
  /** It has answered in this worker's version of the protocol. */
  talks: boolean;
}

/** Hears about one attempt. `ended` or `gone` is the last call. */
export interface KeeperListener {
  started(leaderPid: number): void;
  enforced(enforced: Enforced): void;
  /** The spool may have grown. */
  output(): void;
  /** Where the input that it has room for starts. Nothing if it takes no more. */
  inputWanted(offset: number | undefined): void;
  ended(result: KeeperResult): void;
  /** No result will come from the keeper, but it may have left one in the spool. */
  gone(): void;
}

export function numberOf(signal: SignalName): number {
  return constants.signals[`SIG${signal}`];
}

function readLines(socket: Socket, onLine: (line: string) => void): void {
  let partial = '';
  socket.setEncoding('utf8').on('data', (text: string) => {
    const lines = (partial + text).split('\n');
    partial = lines.pop() ?? '';
    for (const line of lines) if (!socket.destroyed) onLine(line);
  });
  // The socket closes after an error.
  socket.on('error', () => undefined);
}

function firstLine(socket: Socket, timeoutMs: number): Promise<string> {
  return new Promise((resolve) => {
    socket.setTimeout(timeoutMs, () => socket.destroy()).on('close', () => resolve(''));
    readLines(socket, (line) => {
      resolve(line);
      socket.destroy();
    });
  });
}

/** What a keeper says it runs. Undefined if it exits, does not answer, or speaks another version. */
export async function askKeeper(
  folder: KeeperFolder,
  keeper: ProcessIdentity,
): Promise<KeeperHello | undefined> {
  const giveUpAtMs = performance.now() + ANSWER_MS;
  for (; isAlive(keeper) && performance.now() < giveUpAtMs; await delay(POLL_MS)) {
    signalAll([keeper.pid], 'SIGCONT');
    const socket = folder.connect(keeper.pid);
    const hello = socket && decodeLine(await firstLine(socket, ANSWER_MS));
    if (hello?.kind !== 'hello') continue;
    if (hello.version === KEEPER_PROTOCOL_VERSION) return hello;
    folder.log.warn(
      { keeper: keeper.pid, attempt: hello.attempt },
      `a keeper speaks version ${hello.version} of the protocol, and this worker version ${KEEPER_PROTOCOL_VERSION}`,
    );
    return undefined;
  }
  return undefined;
}

/** The worker's end of one keeper process. */
export class Keeper {
  /** It can be given another attempt. */
  reusable = false;
  runs = 0;
  /** Set while requests reach the keeper. */
  private socket: Socket | undefined;
  private exited = Promise.resolve();
  private listener: KeeperListener | undefined;
  private env: Record<string, string> = {};

  private constructor(
    private readonly folder: KeeperFolder,
    private readonly pid: number,
    /** Undefined where there is no /proc. */
    readonly identity: ProcessIdentity | undefined,
  ) {}

  /** Throws if the process cannot be made. */
  static start(folder: KeeperFolder): Keeper {
    const child = folder.spawn();
    const socket = child.pid === undefined ? undefined : child.stdio[3];
    if (child.pid === undefined || !(socket instanceof Socket)) throw new Error('cannot start a keeper');
    const keeper = new Keeper(folder, child.pid, identify(child.pid));
    keeper.reusable = true;
    keeper.greet(socket);
    child.on('close', (exitCode, signal) => {
      if (exitCode !== 0) folder.log.error({ keeper: keeper.pid, exitCode, signal }, 'a keeper failed');
      keeper.onExit();
    });
    keeper.exited = new Promise((resolve) => child.on('close', () => resolve()));
    return keeper;
  }

  /** Reconnects to it. If it does not talk, its files are watched instead. */
  static adopt(folder: KeeperFolder, { identity, talks }: Survivor, listener: KeeperListener): Keeper {
    const keeper = new Keeper(folder, identity.pid, identity);
    keeper.listener = listener;
    const poll = (): void => {
      if (!isAlive(identity)) return keeper.onExit();
      keeper.listener?.output();
      setTimeout(poll, POLL_MS);
    };
    const socket = talks ? folder.connect(identity.pid) : undefined;
    if (socket) keeper.greet(socket.on('close', poll));
    else {
      folder.log.warn({ keeper: keeper.pid }, 'cannot reach a keeper; watching its files');
      setImmediate(poll);
    }
    return keeper;
  }

  get isReachable(): boolean {
    return this.socket !== undefined;
  }

  /** `env` is the task's whole environment. */
  run(request: Omit<RunRequest, 'env'>, env: Record<string, string>, listener: KeeperListener): void {
    this.listener = listener;
    this.runs++;
    const changes = Object.keys(this.env).filter((name) => !Object.hasOwn(env, name));
    for (const [name, value] of Object.entries(env))
      if (this.env[name] !== value) changes.push(`${name}=${value}`);
    this.env = env;
    this.send({ kind: 'run', ...request, env: changes });
  }

  renew(leaseEndsAtMs: number): void {
    this.send({ kind: 'renew', leaseEndsAtMs });
  }

  stop({ warnAtMs, termAtMs, killAtMs }: Stop): void {
    this.send({
      kind: 'stop',
      warnAtMs: warnAtMs && Math.floor(warnAtMs),
      termAtMs: Math.floor(termAtMs),
      killAtMs: Math.floor(killAtMs),
    });
    // A task can stop its parent.
    this.signal('SIGCONT');
  }

  retime(timeoutMs = 0): void {
    this.send({ kind: 'retime', timeoutMs });
  }

  signalTask({ id, signal, to, isWarning }: AssignedSignal): void {
    if (!this.isReachable)
      this.folder.log.warn({ keeper: this.pid, signal }, 'cannot pass a signal to a keeper');
    this.send({ kind: 'signal', id, number: numberOf(signal), to, isWarning: isWarning ? 1 : undefined });
  }

  writeInput(offset: number, data: Uint8Array, end: boolean): void {
    this.send({ kind: 'input', offset, data, end: end ? 1 : undefined });
  }

  /** Rejects with the cause. */
  openRelay(attempt: string, kind: RelayKind, ended: AbortSignal): Promise<Duplex> {
    // A task can stop its parent.
    this.signal('SIGCONT');
    return openRelay(this.folder.connect(this.pid, 'relay'), attempt, kind, ended);
  }

  /** Signals the keeper itself. */
  signal(signal: 'SIGCONT' | 'SIGUSR1'): void {
    if (this.identity ? isAlive(this.identity) : this.isReachable) signalAll([this.pid], signal);
  }

  /** Only once its last result is in the journal. Resolves when a keeper that this worker started has exited. */
  retire(): Promise<void> {
    this.reusable = false;
    this.send({ kind: 'retire' });
    return this.exited;
  }

  private send(request: KeeperRequest): void {
    this.socket?.write(encodeFrame(request));
  }

  /** Its version is known to be this worker's, so requests need not wait for its hello. */
  private greet(socket: Socket): void {
    this.socket = socket;
    readLines(socket, (line) => {
      const message = decodeLine(line);
      if (message) this.onMessage(message);
      else this.folder.log.warn({ keeper: this.pid, line }, "ignored a keeper's unknown message");
    });
    socket.on('close', () => {
      this.socket = undefined;
      this.reusable = false;
    });
    socket.write(encodeFrame({ kind: 'hello', version: KEEPER_PROTOCOL_VERSION }));
  }

  private onMessage(message: KeeperMessage): void {
    switch (message.kind) {
      case 'hello':
        return this.folder.forwardLog(this.pid);
      case 'enforced':
        return this.listener?.enforced(message);
      case 'started':
        return this.listener?.started(message.pid);
      case 'output':
        return this.listener?.output();
      case 'input':
        return this.listener?.inputWanted(message.offset);
      case 'log':
        return this.folder.logLine(this.pid, message.text);
      case 'ended':
        if (message.abandoned) this.reusable = false;
        return this.takeListener()?.ended(message);
      case 'failed':
        return this.takeListener()?.ended(message);
    }
  }

  private onExit(): void {
    this.reusable = false;
    this.folder.clear(this.pid);
    this.takeListener()?.gone();
  }

  private takeListener(): KeeperListener | undefined {
    const { listener } = this;
    this.listener = undefined;
    return listener;
  }
}
