import { BerthError, decodeGatewayMessage, KEEPALIVE_MS } from '#contracts';
import type { Cursor, GatewayMessage, WorkerMessage } from '#contracts';
import { Backoff, repeat, type Cancel } from '#runtime';
import type { GatewaySocket, WorkerPorts } from './ports.js';

/** The longest pause is far below the time after which a node without a connection is dead. */
const RECONNECTING = { delayMs: 50, maxDelayMs: 1000, jitter: true, warning: 'not connected; trying again' };
/** Counted in ticks and not in time, so that a worker that was itself frozen blames nobody. */
const SILENT_TICKS = 3;
/** This many connections in a row, each cut short by an unreadable message, show that a new one will not help. */
const UNREADABLE_LIMIT = 3;

interface ConnectionListener {
  opened(): void;
  message(message: GatewayMessage): void;
  /** Every keepalive period, once welcomed. */
  tick(): void;
  /** Connecting again has not helped. The listener must reopen or close the connection. */
  unreadable(cause: string): void;
}

/** Keeps one socket to some gateway, and passes on what is current. */
export class Connection {
  /** The point in the ledger that the desired state was last taken from. It outlasts the socket. */
  seen: Cursor | undefined;
  private socket: GatewaySocket | undefined;
  private stamp: { connection: string; position: number } | undefined;
  private cancelTimer: Cancel | undefined;
  private readonly backoff: Backoff;
  private readonly keepaliveMs: number;
  private nextUrl: number;
  private silentTicks = 0;
  private unansweredMs = 0;
  private unreadableInARow = 0;

  constructor(
    private readonly ports: WorkerPorts,
    private readonly listener: ConnectionListener,
  ) {
    const { host, settings } = ports;
    this.backoff = new Backoff(host, { ...RECONNECTING, failuresPerDoubling: settings.urls.length });
    this.keepaliveMs = settings.keepaliveMs ?? KEEPALIVE_MS;
    // A random start spreads workers over the gateways.
    this.nextUrl = parseInt(host.randomId(4), 36);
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
    const url = settings.urls[this.nextUrl++ % settings.urls.length] ?? '';
    const unlessReplaced = (handle: () => void): void => {
      if (this.socket === socket) handle();
    };
    const socket = this.ports.dial(url, {
      opened: () => unlessReplaced(() => this.listener.opened()),
      frame: (text) => unlessReplaced(() => this.receive(text)),
      closed: (cause) => unlessReplaced(() => this.reopen(cause ?? 'the connection closed')),
    });
    this.socket = socket;
    this.silentTicks = 0;
    this.cancelTimer = repeat(host.clock, this.keepaliveMs, () => this.tick());
  }

  /** A question has just gone out, `pauseMs` after the one before. Like ticks, only these pauses count. */
  awaitAnswer(pauseMs: number, patienceMs: number): void {
    if (!this.welcomed) return;
    if (this.unansweredMs >= patienceMs)
      return this.reopen('the gateway is silent, and leases are running out');
    this.unansweredMs += pauseMs;
  }

  /** `slowly` is for a cause that will last: it waits a whole keepalive period. */
  reopen(cause: string, pace: 'soon' | 'slowly' = 'soon'): void {
    this.close();
    const backoffMs = this.backoff.failed(cause);
    this.cancelTimer = this.ports.host.clock.after(pace === 'soon' ? backoffMs : this.keepaliveMs, () =>
      this.open(),
    );
  }

  close(): void {
    const { socket } = this;
    this.cancelTimer?.();
    this.socket = undefined;
    this.stamp = undefined;
    socket?.close();
  }

  private tick(): void {
    this.silentTicks++;
    if (this.silentTicks >= SILENT_TICKS) return this.reopen('the gateway is silent');
    if (!this.welcomed) return;
    this.unreadableInARow = 0;
    this.listener.tick();
  }

  private receive(frame: string): void {
    this.silentTicks = 0;
    this.unansweredMs = 0;
    const message = this.decode(frame);
    if (!message) return;
    if (message.type === 'welcome' || message.type === 'change') {
      const { type, connection, position, hash } = message;
      if (type === 'change' && (connection !== this.stamp?.connection || position < this.stamp.position))
        return;
      if (type === 'welcome' && !this.welcomed) {
        this.ports.host.log.info({ connection, protocol: message.protocol }, 'joined');
        this.backoff.succeeded();
      }
      this.stamp = { connection, position };
      if (hash) this.seen = { position, hash };
    }
    this.listener.message(message);
  }

  private decode(frame: string): GatewayMessage | undefined {
    try {
      return decodeGatewayMessage(frame);
    } catch (error) {
      if (!(error instanceof BerthError)) throw error;
      const cause = `the gateway sent a message that this worker cannot read: ${error.message}`;
      this.unreadableInARow++;
      // It may have been a change, and only a new welcome makes up for a missed one.
      if (this.unreadableInARow < UNREADABLE_LIMIT) this.reopen(cause);
      else this.listener.unreadable(cause);
      return undefined;
    }
  }
}
