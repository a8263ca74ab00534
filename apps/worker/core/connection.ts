import {
  type Assignment,
  type Cursor,
  type GatewayMessage,
  gatewayMessage,
  KEEPALIVE_MS,
  type WorkerMessage,
} from '#contracts';
import { type Cancel, repeat } from '#runtime';
import type { GatewaySocket, WorkerPorts } from './ports.js';

const FIRST_RETRY_MS = 50;
/** Far below the time after which a node without a connection is dead. */
const LONGEST_RETRY_MS = 1000;
/** Counted in ticks and not in time, so that a worker that was itself frozen blames nobody. */
const SILENT_TICKS = 3;

export interface ConnectionListener {
  opened(): void;
  message(message: GatewayMessage): void;
  /** Every keepalive period, once welcomed. */
  tick(): void;
}

function decode(frame: string): GatewayMessage | undefined {
  try {
    return gatewayMessage.parse(JSON.parse(frame));
  } catch {
    return undefined;
  }
}

function fillIn(assignments: Assignment[]): void {
  const firsts = new Map<string, Assignment>();
  for (const assignment of assignments) {
    const first = firsts.get(assignment.job);
    if (!first) firsts.set(assignment.job, assignment);
    else if (assignment.command.length === 0)
      Object.assign(assignment, { command: first.command, env: first.env });
  }
}

/** Keeps one socket to some gateway, and passes on what is current. */
export class Connection {
  /** The point in the ledger that the desired state was last taken from. It outlasts the socket. */
  seen: Cursor | undefined;
  private socket: GatewaySocket | undefined;
  private stamp: { connection: string; position: number } | undefined;
  private cancelTimer: Cancel | undefined;
  private turn: number;
  private failures = 0;
  private silentTicks = 0;
  private lastCause: string | undefined;

  constructor(
    private readonly ports: WorkerPorts,
    private readonly listener: ConnectionListener,
  ) {
    this.turn = this.random(ports.settings.urls.length);
  }

  get welcomed(): boolean {
    return this.stamp !== undefined;
  }

  /** Without a welcome only `hello` goes out. Whatever matters is said again after the next one. */
  send(message: WorkerMessage): void {
    if (message.type === 'hello') this.stamp = undefined;
    else if (!this.welcomed) return;
    this.socket?.send(JSON.stringify(message));
  }

  open(): void {
    const { host, settings } = this.ports;
    const socket = this.ports.dial(settings.urls[this.turn++ % settings.urls.length] ?? '', {
      opened: () => this.socket === socket && this.listener.opened(),
      frame: (text) => this.socket === socket && this.receive(text),
      closed: (cause) => this.socket === socket && this.reopen(cause ?? 'the connection closed'),
    });
    this.socket = socket;
    this.silentTicks = 0;
    this.cancelTimer = repeat(host.clock, settings.keepaliveMs ?? KEEPALIVE_MS, () => {
      if (++this.silentTicks >= SILENT_TICKS) this.reopen('the gateway is silent');
      else if (this.welcomed) this.listener.tick();
    });
  }

  reopen(cause: string): void {
    const { host, settings } = this.ports;
    if (cause !== this.lastCause) host.log.warn({ cause }, 'not connected; trying again');
    this.lastCause = cause;
    this.close();
    const rounds = Math.floor(this.failures++ / settings.urls.length);
    const ceilingMs = Math.min(FIRST_RETRY_MS * 2 ** rounds, LONGEST_RETRY_MS);
    this.cancelTimer = host.clock.after(ceilingMs / 2 + this.random(ceilingMs / 2), () => this.open());
  }

  close(): void {
    const { socket } = this;
    this.cancelTimer?.();
    this.socket = this.stamp = undefined;
    socket?.close();
  }

  private receive(frame: string): void {
    this.silentTicks = 0;
    const message = decode(frame);
    // It may have been a change, and only a new welcome makes up for a missed one.
    if (!message) return this.reopen('the gateway sent a message that is not understood');
    if (message.type === 'welcome') {
      if (!this.welcomed) this.ports.host.log.info({ connection: message.connection }, 'joined');
      this.stamp = { connection: message.connection, position: message.position };
      this.failures = 0;
      this.lastCause = undefined;
    } else if (message.type === 'change') {
      if (message.connection !== this.stamp?.connection || message.position < this.stamp.position) return;
      this.stamp.position = message.position;
    }
    if (message.type === 'welcome' || message.type === 'change') {
      if (message.hash) this.seen = { position: message.position, hash: message.hash };
      fillIn(message.type === 'welcome' ? message.attempts : message.put);
    }
    this.listener.message(message);
  }

  private random(below: number): number {
    return parseInt(this.ports.host.randomId(4), 36) % below;
  }
}
