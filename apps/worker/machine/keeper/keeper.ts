import { Socket } from 'node:net';
import { identify, isAlive, type ProcessIdentity, signalAll } from '../processes.js';
import type { KeeperFolder } from './keeper-folder.js';
import {
  decodeLine,
  encodeFrame,
  KEEPER_PROTOCOL_VERSION,
  type KeeperMessage,
  type KeeperRequest,
  type KeeperResult,
  type RunRequest,
  type StopSignal,
} from './protocol.js';

const POLL_MS = 100;

/** Hears about one attempt. `ended` or `gone` is the last call. */
export interface KeeperListener {
  started(leaderPid: number): void;
  /** The spool file may have grown. */
  output(): void;
  ended(result: KeeperResult): void;
  /** No result will come from the keeper, but it may have left one in the spool. */
  gone(): void;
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
    // It is this worker's own program, so requests need not wait for its hello.
    keeper.socket = socket;
    keeper.greet(socket);
    child.on('close', (exitCode, signal) => {
      if (exitCode !== 0) folder.log.error({ keeper: keeper.pid, exitCode, signal }, 'a keeper failed');
      keeper.onExit();
    });
    keeper.exited = new Promise((resolve) => child.on('close', () => resolve()));
    return keeper;
  }

  /** Reconnects to a living keeper that an earlier worker started. If that fails, its files are watched instead. */
  static adopt(
    folder: KeeperFolder,
    identity: ProcessIdentity,
    attempt: string,
    listener: KeeperListener,
  ): Keeper {
    const keeper = new Keeper(folder, identity.pid, identity);
    keeper.listener = listener;
    const poll = (): void => {
      if (!isAlive(identity)) return keeper.onExit();
      keeper.listener?.output();
      setTimeout(poll, POLL_MS);
    };
    const socket = folder.connect(identity.pid);
    if (!socket) {
      setImmediate(poll);
      return keeper;
    }
    keeper.greet(socket, attempt);
    socket.on('close', poll).on('error', ({ message: cause }) => {
      if (keeper.listener)
        folder.log.warn({ keeper: keeper.pid, attempt, cause }, 'cannot reach a keeper; watching its files');
    });
    return keeper;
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

  /** Has the keeper signal its task's processes. False if it cannot be reached. */
  signal(signal: StopSignal): boolean {
    if (!this.socket) return false;
    this.send({ kind: 'signal', signal });
    // A task can stop its parent.
    signalAll([this.pid], 'SIGCONT');
    return true;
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

  /** `adopted` is the attempt that the keeper should have already. */
  private greet(socket: Socket, adopted?: string): void {
    let partial = '';
    socket.setEncoding('utf8').on('data', (text: string) => {
      const lines = (partial + text).split('\n');
      partial = lines.pop() ?? '';
      for (const line of lines) {
        if (socket.destroyed) return;
        const message = decodeLine(line);
        if (!message) this.folder.log.warn({ keeper: this.pid, line }, "ignored a keeper's unknown message");
        else if (message.kind === 'hello') this.onHello(socket, message, adopted);
        else this.onMessage(message);
      }
    });
    // The socket closes after an error.
    socket.on('error', () => undefined);
    socket.on('close', () => {
      this.socket = undefined;
      this.reusable = false;
    });
    socket.write(encodeFrame({ kind: 'hello', version: KEEPER_PROTOCOL_VERSION }));
  }

  private onHello(socket: Socket, hello: Extract<KeeperMessage, { kind: 'hello' }>, adopted?: string): void {
    if (hello.version !== KEEPER_PROTOCOL_VERSION) {
      this.folder.log.warn(
        { keeper: this.pid, attempt: hello.attempt },
        `a keeper speaks version ${hello.version} of the protocol, and this worker version ${KEEPER_PROTOCOL_VERSION}; watching its files`,
      );
      socket.destroy();
    } else if (adopted !== undefined && adopted !== hello.attempt) {
      // The earlier worker died between noting the keeper and asking it.
      socket.destroy();
      this.takeListener()?.gone();
    } else {
      this.socket = socket;
      this.folder.forwardLog(this.pid);
    }
  }

  private onMessage(message: Exclude<KeeperMessage, { kind: 'hello' }>): void {
    switch (message.kind) {
      case 'started':
        return this.listener?.started(message.pid);
      case 'output':
        return this.listener?.output();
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
