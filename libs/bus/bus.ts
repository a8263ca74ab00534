import { randomInt } from 'node:crypto';
import { connect, type ConnectionOptions, type Msg, type NatsConnection, type Subscription } from 'nats';
import { BerthError } from '#contracts';
import { sleep, type Cancel, type Host } from '#runtime';

export interface BusOptions {
  /** Shown in the server's list of connections. */
  name: string;
  /** `nats://host:port`, or `tls://host:port` to insist on TLS. */
  urls: string[];
  user?: string;
  password?: string;
  /** PEM text of the authority that signed the servers' certificates. */
  ca?: string;
  /** Copies of each stream. */
  replicas?: number;
}

const REDIAL_MS = 100;
const CLOSE_TIMEOUT_MS = 1000;

/**
 * A NATS connection that waits for a server and comes back after any loss.
 *
 * It redials by itself, not through the client, so that a loss fails the requests in flight at once
 * and nothing piles up to be sent later.
 */
export class Bus {
  private current: NatsConnection | undefined;
  private closed = false;
  private readonly listeners = new Set<(connection: NatsConnection) => void>();

  constructor(
    readonly host: Host,
    readonly options: BusOptions,
  ) {}

  get connected(): boolean {
    return this.current?.isClosed() === false;
  }

  /** Throws `unavailable` while there is none. */
  get connection(): NatsConnection {
    if (this.current?.isClosed() === false) return this.current;
    throw new BerthError('unavailable', 'there is no connection to NATS');
  }

  start(): void {
    void this.run();
  }

  async close(): Promise<void> {
    this.closed = true;
    const flushed = this.current?.flush().catch(() => undefined);
    await Promise.race([flushed, sleep(this.host.clock, CLOSE_TIMEOUT_MS)]);
    await this.current?.close();
  }

  /** Runs on each new connection, and at once if there is one. */
  onConnect(listener: (connection: NatsConnection) => void): Cancel {
    this.listeners.add(listener);
    if (this.connected) listener(this.connection);
    return () => this.listeners.delete(listener);
  }

  /** Lasts across connections. `receive` must not throw. */
  subscribe(subject: string, receive: (message: Msg) => void, queue?: string): Cancel {
    let subscription: Subscription | undefined;
    const forget = this.onConnect((connection) => {
      subscription = connection.subscribe(subject, {
        queue,
        callback: (err, message) =>
          err ? this.host.log.error({ err, subject }, 'NATS refused a subscription') : receive(message),
      });
    });
    return () => {
      forget();
      subscription?.unsubscribe();
    };
  }

  /** Best effort: without a connection the message is dropped. Never throws. */
  notify(subject: string, body: object): void {
    try {
      if (this.connected) this.connection.publish(subject, Buffer.from(JSON.stringify(body)));
    } catch (err) {
      this.host.log.warn({ err, subject }, 'could not publish');
    }
  }

  private async run(): Promise<void> {
    const { urls } = this.options;
    const complaints = new Map<string, string>();
    for (let turn = randomInt(urls.length); !this.closed; turn++) {
      const url = new URL(urls[turn % urls.length] ?? '');
      try {
        await this.use(await connect(this.dialling(url)), url.host);
        complaints.clear();
      } catch (error) {
        const reason = (error as Error).message;
        if (complaints.get(url.host) !== reason)
          this.host.log.warn({ server: url.host, reason }, 'waiting for NATS');
        complaints.set(url.host, reason);
        await sleep(this.host.clock, REDIAL_MS);
      }
    }
  }

  private async use(connection: NatsConnection, server: string): Promise<void> {
    if (this.closed) return connection.close();
    this.current = connection;
    this.host.log.info({ server }, 'connected to NATS');
    for (const listener of [...this.listeners]) listener(connection);
    const err = await connection.closed();
    if (!this.closed) this.host.log.warn({ server, err }, 'lost the connection to NATS');
  }

  private dialling(url: URL): ConnectionOptions {
    const { name, user, password, ca } = this.options;
    // Without `host`, Node checks the certificate of a server that is dialled by address against "localhost".
    const tls = { ca, host: url.hostname.replace(/^\[|\]$/g, '') };
    return {
      name,
      servers: url.host,
      user: user ?? (decodeURIComponent(url.username) || undefined),
      pass: password ?? (decodeURIComponent(url.password) || undefined),
      ...(url.protocol === 'tls:' && { tls }),
      reconnect: false,
      ignoreClusterUpdates: true,
      noAsyncTraces: true,
      timeout: 2000,
      pingInterval: 1000,
      maxPingOut: 4,
    };
  }
}
