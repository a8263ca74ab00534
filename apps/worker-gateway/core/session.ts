import { BerthError, parse, parseJson, workerMessage, type GatewayMessage, type Hello } from '#contracts';
import { nodeOn } from '#domain/cluster';
import type { Cancel, Host, LedgerProgress } from '#runtime';
import { Link, type Peer } from './link.js';
import type { Mirror } from './mirror.js';
import type { SocketListener, WorkerSocket } from './ports.js';
import type { Registrar } from './registrar.js';
import type { Uplink } from './uplink.js';

/** How long a socket may stay without a registration. */
const GREETING_MS = 30_000;
const MAX_ERRORS = 1000;

/** What others may learn of the exchanges with workers. */
export interface SyncObserver {
  /** For each message that was received whole and understood on a registered connection, and for nothing else. */
  received(connection: string): void;
  closed(connection: string): void;
}

export interface SessionPorts {
  host: Host;
  mirror: Mirror;
  progress: LedgerProgress;
  registrar: Registrar;
  uplink: Uplink;
  observer: SyncObserver;
  ended(session: Session): void;
}

/** One socket: the greeting, and then a link. */
export class Session implements SocketListener, Peer {
  private open = true;
  private greeting = false;
  /** Of the latest `hello`, which may be registered even if this socket never learns so. */
  private connection: string | undefined;
  private link: Link | undefined;
  private errors = 0;
  private readonly stopGreetingTimer: Cancel;

  constructor(
    private readonly ports: SessionPorts,
    private readonly socket: WorkerSocket,
  ) {
    this.stopGreetingTimer = ports.host.clock.after(GREETING_MS, () => this.hangUp(true));
  }

  frame(text: string): void {
    if (!this.open) return;
    try {
      const message = parse(workerMessage, parseJson(text));
      if (message.type === 'hello') {
        if (this.link || this.greeting) throw new BerthError('invalid', 'type: hello was already said');
        return void this.greet(message);
      }
      if (!this.link) throw new BerthError('invalid', `type: ${message.type} must wait for welcome`);
      this.ports.observer.received(this.link.connection);
      this.ports.uplink.take(this.link, message);
    } catch (error) {
      if (!(error instanceof BerthError)) throw error;
      this.send({ type: 'error', message: error.message });
      if (++this.errors >= MAX_ERRORS) this.hangUp(false);
    }
  }

  closed(): void {
    this.hangUp(false);
  }

  send(message: GatewayMessage): void {
    if (this.open) this.socket.send(JSON.stringify(message));
  }

  hangUp(blameless: boolean): void {
    if (!this.open) return;
    const { mirror, observer } = this.ports;
    this.open = false;
    this.stopGreetingTimer();
    if (this.link && mirror.links.get(this.link.node.name) === this.link)
      mirror.links.delete(this.link.node.name);
    if (this.connection && !blameless) observer.closed(this.connection);
    this.ports.ended(this);
    this.socket.close();
  }

  private async greet(hello: Hello): Promise<void> {
    const { host, registrar, progress } = this.ports;
    const connection = (this.connection = host.randomId(12));
    this.greeting = true;
    try {
      const { result, position } = await registrar.register(hello, connection, () => this.open);
      if (result.stale.length > 0) return this.send({ type: 'purge', attempts: result.stale });
      // An older state could list an attempt that the worker has finished and forgotten, which would run it again.
      await progress.reach(position);
      if (this.open) this.establish({ node: hello.node, connection });
    } catch (err) {
      const error = err instanceof BerthError ? err : new BerthError('unavailable', 'the gateway failed');
      if (!error.retryable || error !== err)
        host.log.warn({ node: hello.node, cause: String(err) }, 'refused a worker');
      this.send({ type: 'refused', ...error.toJSON() });
      this.hangUp(true);
    } finally {
      this.greeting = false;
    }
  }

  private establish(from: Link['from']): void {
    const { host, mirror, observer, progress } = this.ports;
    const node = nodeOn(mirror.cluster, from);
    if (!node || !mirror.cluster.tokens.byId.has(node.registration.token)) return this.hangUp(true);
    this.stopGreetingTimer();
    this.link = new Link(host.clock, progress, this, node, from.connection);
    mirror.links.set(node.name, this.link);
    observer.received(from.connection);
    this.socket.registered?.();
    this.link.welcome();
  }
}
