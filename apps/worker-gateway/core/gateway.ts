import pLimit from 'p-limit';
import type { Checked, Result } from '#contracts';
import { repeat, type Cancel, type LedgerProgress } from '#runtime';
import { ByteRelay } from './byte-relay.js';
import { Dispatcher } from './dispatcher.js';
import { Forwarder } from './forwarder.js';
import { CHECK_MS, HealthMonitor, type DeadNode } from './health.js';
import { LedgerClock } from './ledger-clock.js';
import { NO_ANSWER } from './measurements.js';
import type { GatewayPorts, GatewaySettings, SocketListener, WorkerSocket } from './ports.js';
import { Session, type SessionContext } from './session.js';

const ANNOUNCE_MS = 500;
/** After an outage every worker comes at once. */
const CONCURRENT_REGISTRATIONS = 256;
/** Keeps the commit of a mass death small. */
const DEATHS_PER_CALL = 200;

/**
 * Stands between workers and the ledger. A `Session` registers each socket as a `NodeConnection`. The `Dispatcher`
 * sends the ledger's changes down, the `Forwarder` passes reports up, and the `HealthMonitor` finds dead nodes.
 * Bytes pass beside the socket, through the `ByteRelay`.
 */
export class Gateway {
  readonly bytes: ByteRelay;
  private readonly id: string;
  private readonly timeouts: Required<GatewaySettings>;
  private readonly forwarder: Forwarder;
  private readonly health: HealthMonitor;
  private readonly dispatcher: Dispatcher;
  /** Present while it runs. */
  private context: SessionContext | undefined;
  private timers: Cancel[] = [];
  private probes = 0;
  private reportingDeaths = false;

  constructor(private readonly ports: GatewayPorts) {
    const { closedTimeoutMs = 10_000, silenceTimeoutMs = 30_000, ackTimeoutMs = 10_000 } = ports.settings;
    this.id = ports.host.randomId(10);
    this.timeouts = { closedTimeoutMs, silenceTimeoutMs, ackTimeoutMs };
    this.forwarder = new Forwarder(ports);
    this.health = new HealthMonitor(ports.host.clock, this.id, this.timeouts);
    const ledgerClock = new LedgerClock(ports.host.clock, () => this.context?.progress.currentAtMs);
    this.dispatcher = new Dispatcher(this.health, this.forwarder, ledgerClock);
    this.bytes = new ByteRelay(ports, this.dispatcher);
  }

  get ready(): boolean {
    return this.context?.progress.contact !== undefined && this.health.isolatedMs === 0;
  }

  start(): void {
    const { id: gateway, ports, dispatcher, forwarder, health } = this;
    const { host, gcs } = ports;
    const progress = ports.follow(dispatcher);
    const limitRegistrations = pLimit(CONCURRENT_REGISTRATIONS);
    const sessions = new Set<Session>();
    this.context = {
      host,
      serviceToken: ports.serviceToken,
      gcs,
      gateway,
      progress,
      dispatcher,
      forwarder,
      health,
      limitRegistrations,
      sessions,
    };
    this.timers = [
      repeat(host.clock, CHECK_MS, () => this.check(progress)),
      repeat(host.clock, ANNOUNCE_MS, () => ports.announce(gateway)),
    ];
  }

  stop(): void {
    for (const cancel of this.timers) cancel();
    for (const session of this.context?.sessions ?? []) session.disconnect('cluster');
    this.context = undefined;
    this.forwarder.stop();
  }

  accept(socket: WorkerSocket): SocketListener {
    // Once halted it could register a worker but never welcome it, and so keep it from the other gateways.
    if (this.context && !this.context.progress.halted) return new Session(this.context, socket);
    socket.close();
    return { frame: () => undefined, closed: () => undefined };
  }

  heardGateway(id: string): void {
    if (id !== this.id) this.health.heard(id);
  }

  /** Nothing if another gateway is meant. */
  async measure(request: Checked<'gateway.measure'>): Promise<Result<'gateway.measure'> | undefined> {
    if (request.gateway !== this.id) return undefined;
    const answers = request.nodes.map(async ({ node, attempts }) => {
      const answer = await this.dispatcher.connections.get(node)?.measurements.ask(attempts);
      return { node, ...(answer ?? NO_ANSWER) };
    });
    return { nodes: await Promise.all(answers) };
  }

  stats(): { connections: number; probes: number } {
    return { connections: this.dispatcher.connections.size, probes: this.probes };
  }

  private check({ contact, cursor }: LedgerProgress): void {
    const { dispatcher, forwarder, health, timeouts } = this;
    health.checkSelf(contact);
    // The other gateways may think this one lost. Its workers must reach them before they are given up with it.
    if (health.isolatedMs > timeouts.silenceTimeoutMs / 3) dispatcher.disconnectAll();

    const isCaughtUp = contact !== undefined && cursor.position >= contact.position;
    const overdueAtMs = this.ports.host.clock.elapsedMs() - timeouts.ackTimeoutMs;
    for (const connection of dispatcher.connections.values()) {
      // A restore can take away a report whose event this gateway never saw. A worker repeats it on a new connection.
      if (isCaughtUp && connection.hasLostReport(contact.atMs)) connection.peer.disconnect('cluster');
      else if (overdueAtMs >= health.observingSinceMs)
        for (const attempt of connection.takeUnanswered(overdueAtMs))
          forwarder.reportUnanswered(connection.from, attempt, connection.view?.version);
    }

    const dead = health.checkNodes(dispatcher.cluster.nodes.values(), (node) => this.probe(node));
    if (dead.length > 0 && contact && !this.reportingDeaths)
      void this.reportDeaths(contact.epoch, dead.slice(0, DEATHS_PER_CALL));
  }

  private probe(node: string): void {
    const connection = this.dispatcher.connections.get(node);
    if (!connection) return;
    this.probes++;
    connection.peer.send({ type: 'probe' });
  }

  /** One try: the next check looks afresh at whether the nodes are still silent. */
  private async reportDeaths(epoch: number, nodes: DeadNode[]): Promise<void> {
    this.reportingDeaths = true;
    await this.ports.gcs.call('node.lose', { epoch, nodes }).catch(() => undefined);
    this.reportingDeaths = false;
  }
}
