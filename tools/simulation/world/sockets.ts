import type { Process } from './process.js';
import type { World } from './world.js';

export interface Receiver {
  frame(text: string): void;
  closed(): void;
}

export interface Sender {
  send(frame: string, flushed?: () => void): void;
  close(): void;
}

/** One end of a connection. */
class End implements Sender {
  receiver: Receiver | undefined;
  peer: End = this;
  /** What this end sends is held back until then. */
  stalledUntilMs = 0;
  private open = true;
  private lastArrivalMs = 0;

  constructor(
    private readonly world: World,
    private readonly connection: Connection,
    readonly process: Process,
  ) {
    process.onExit.add((closesSockets) => closesSockets && this.close());
  }

  send(frame: string, flushed?: () => void): void {
    if (flushed) this.process.after(0, flushed);
    if (this.open) this.carry(() => this.peer.open && this.peer.receiver?.frame(frame));
  }

  close(): void {
    if (this.open) this.carry(() => this.peer.reset());
    this.reset();
  }

  reset(): void {
    if (!this.open) return;
    this.open = false;
    this.connection.ended();
    this.process.after(0, () => this.receiver?.closed());
  }

  /** In order, as over TCP: a partition or stall holds back what it does not break. */
  carry(arrive: () => unknown): void {
    const { world, connection, process, peer } = this;
    if (connection.halfOpen) return;
    const heldMs = Math.max(
      this.stalledUntilMs - world.nowMs,
      world.cutOffMs(process.name, 'sockets'),
      world.cutOffMs(process.name, 'sending'),
      world.cutOffMs(peer.process.name, 'sockets'),
      world.cutOffMs(peer.process.name, 'receiving'),
    );
    this.lastArrivalMs = Math.max(this.lastArrivalMs, world.nowMs + heldMs + world.latencyMs());
    peer.process.after(this.lastArrivalMs - world.nowMs, arrive);
  }
}

export class Connection {
  /** Nothing gets through any more, and neither end is told. */
  halfOpen = false;
  readonly client: End;
  readonly server: End;

  constructor(
    world: World,
    client: Process,
    server: Process,
    readonly ended: () => void,
  ) {
    this.client = new End(world, this, client);
    this.server = new End(world, this, server);
    this.client.peer = this.server;
    this.server.peer = this.client;
  }

  /** What is under way is lost. */
  cut(): void {
    this.client.reset();
    this.server.reset();
  }
}

/** The WebSockets between workers and gateways. */
export class Sockets {
  readonly connections = new Set<Connection>();
  private readonly heldUntilMs = new Map<string, number>();
  private readonly servers = new Map<string, { process: Process; accept(socket: Sender): Receiver }>();

  constructor(private readonly world: World) {}

  /** The client still hears the server. */
  mute(name: string, forMs: number): void {
    for (const { client } of this.connections)
      if (client.process.name === name) client.stalledUntilMs = this.world.nowMs + forMs;
  }

  /** The client's next connection opens, and then delivers nothing until the time is over. Later ones overtake it. */
  holdNext(name: string, forMs: number): void {
    this.heldUntilMs.set(name, this.world.nowMs + forMs);
    for (const connection of this.connections) if (connection.client.process.name === name) connection.cut();
  }

  listen(process: Process, accept: (socket: Sender) => Receiver): void {
    this.servers.set(process.name, { process, accept });
    process.onExit.add(() => this.servers.delete(process.name));
  }

  dial(from: Process, to: string, receiver: Receiver & { opened(): void }): Sender {
    const listening = this.servers.get(to);
    if (!listening) {
      from.after(1, () => receiver.closed());
      return { send: () => undefined, close: () => undefined };
    }
    const connection: Connection = new Connection(this.world, from, listening.process, () =>
      this.connections.delete(connection),
    );
    const { client, server } = connection;
    this.connections.add(connection);
    client.receiver = receiver;
    client.carry(() => {
      server.carry(() => receiver.opened());
      server.receiver = listening.accept(server);
    });
    client.stalledUntilMs = this.heldUntilMs.get(from.name) ?? 0;
    this.heldUntilMs.delete(from.name);
    return client;
  }
}
