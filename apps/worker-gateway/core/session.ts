import type { LimitFunction } from 'p-limit';
import {
  agreeOnProtocol,
  BerthError,
  decodeWorkerMessage,
  isRetryable,
  type GatewayMessage,
  type Hello,
} from '#contracts';
import { nodeOn } from '#domain/cluster';
import { retry, sha256Hex, type Answer, type Cancel, type LedgerProgress } from '#runtime';
import type { Dispatcher } from './dispatcher.js';
import type { Forwarder } from './forwarder.js';
import type { HealthMonitor } from './health.js';
import { NodeConnection, type Peer } from './node-connection.js';
import type { GatewayPorts, SocketListener, WorkerSocket } from './ports.js';

/** How long a socket may stay without a registration. */
const UNREGISTERED_MS = 30_000;
const RETRY_MS = 200;
/** After this long without an answer from gcs the worker is refused, so that it tries another gateway. */
const REGISTRATION_MS = 4000;
const MAX_ERRORS = 1000;

export interface SessionContext extends Pick<GatewayPorts, 'host' | 'gcs' | 'serviceToken'> {
  gateway: string;
  progress: LedgerProgress;
  dispatcher: Dispatcher;
  forwarder: Forwarder;
  health: HealthMonitor;
  limitRegistrations: LimitFunction;
  sessions: Set<Session>;
}

/** One socket, from its opening to its close. Once gcs has registered the worker's `hello`, it has a connection. */
export class Session implements SocketListener, Peer {
  private open = true;
  private registering = false;
  /** Of the latest `hello`, which may be registered even if this socket never learns so. */
  private connectionId: string | undefined;
  private connection: NodeConnection | undefined;
  private errors = 0;
  private readonly cancelTimeout: Cancel;

  constructor(
    private readonly context: SessionContext,
    private readonly socket: WorkerSocket,
  ) {
    context.sessions.add(this);
    this.cancelTimeout = context.host.clock.after(UNREGISTERED_MS, () => this.disconnect('cluster'));
  }

  frame(text: string): void {
    if (!this.open) return;
    try {
      const message = decodeWorkerMessage(text);
      if (!message) return;
      if (message.type === 'hello') {
        if (this.connection || this.registering)
          throw new BerthError('invalid', 'type: hello was already said');
        return void this.join(message);
      }
      if (!this.connection) throw new BerthError('invalid', `type: ${message.type} must wait for welcome`);
      this.context.health.heard(this.connection.id);
      this.context.forwarder.forward(this.connection, message);
    } catch (error) {
      if (!(error instanceof BerthError)) throw error;
      if (error.code === 'unsupported-protocol') return this.refuse(error);
      this.send({ type: 'error', message: error.message });
      if (++this.errors >= MAX_ERRORS) this.disconnect('worker');
    }
  }

  closed(): void {
    this.disconnect('worker');
  }

  send(message: GatewayMessage, flushed?: () => void): void {
    if (this.open) this.socket.send(JSON.stringify(message), flushed && (() => this.open && flushed()));
  }

  disconnect(fault: 'worker' | 'cluster'): void {
    if (!this.open) return;
    const { dispatcher, health, sessions } = this.context;
    const node = this.connection?.node.name;
    this.open = false;
    this.cancelTimeout();
    if (node && dispatcher.connections.get(node) === this.connection) dispatcher.connections.delete(node);
    if (this.connectionId && fault === 'worker') health.closed(this.connectionId);
    sessions.delete(this);
    this.socket.close();
  }

  private async join(hello: Hello): Promise<void> {
    const id = this.context.host.randomId(12);
    this.connectionId = id;
    this.registering = true;
    try {
      const { result, position } = await this.register(hello, id);
      if (result.stale.length > 0) return this.send({ type: 'purge', attempts: result.stale });
      // An older state could list an attempt that the worker has finished and forgotten, which would run it again.
      await this.context.progress.reach(position);
      if (this.open) this.welcome(hello, id);
    } catch (error) {
      this.refuse(error, hello.node);
    } finally {
      this.registering = false;
    }
  }

  private register(
    { type, protocol, token, ...hello }: Hello,
    connection: string,
  ): Promise<Answer<'node.register'>> {
    const { host, gcs, gateway, limitRegistrations } = this.context;
    const giveUpAtMs = host.clock.elapsedMs() + REGISTRATION_MS;
    const retryIf = (error: unknown): boolean =>
      isRetryable(error) && host.clock.elapsedMs() <= giveUpAtMs && this.open;
    // A worker of protocol 1 cannot say whether it keeps projects apart.
    const offer =
      agreeOnProtocol({ node: hello.node, protocol }) === 1
        ? { ...hello.offer, isolation: 'exclusive' as const }
        : hello.offer;
    return limitRegistrations(() => {
      if (!this.open) throw new BerthError('unavailable', 'the connection closed');
      const input = { ...hello, offer, gateway, connection, digest: sha256Hex(token) };
      return retry(host, { delayMs: RETRY_MS, retryIf }, () => gcs.call('node.register', input));
    });
  }

  private welcome(hello: Hello, id: string): void {
    const { dispatcher, health } = this.context;
    const node = nodeOn(dispatcher.cluster, { node: hello.node, connection: id });
    if (!node || !dispatcher.cluster.tokens.byId.has(node.registration.token))
      return this.disconnect('cluster');
    this.cancelTimeout();
    this.connection = new NodeConnection(this.context, this, node, id, agreeOnProtocol(hello));
    dispatcher.connections.set(node.name, this.connection);
    health.heard(id);
    this.socket.registered?.();
    this.connection.welcome();
  }

  private refuse(cause: unknown, node?: string): void {
    if (!isRetryable(cause)) this.context.host.log.warn({ node, cause: String(cause) }, 'refused a worker');
    const { code, message, retryable } =
      cause instanceof BerthError ? cause : new BerthError('unavailable', 'the gateway failed');
    this.send({ type: 'refused', code, message, retryable });
    this.disconnect('cluster');
  }
}
