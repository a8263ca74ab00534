import { repeat, type Cancel, type LedgerProgress } from '#runtime';
import { Grace } from './grace.js';
import { Health, type Silent } from './health.js';
import { Mirror } from './mirror.js';
import type { GatewayPorts, GatewaySettings, SocketListener, WorkerSocket } from './ports.js';
import { Registrar } from './registrar.js';
import { Session, type SessionPorts } from './session.js';
import { Uplink } from './uplink.js';

const SWEEP_MS = 250;
const ANNOUNCE_MS = 500;
const LONGEST_HICCUP_MS = 2000;
/** Keeps the commit of a mass death small. */
const LOSSES_PER_CALL = 200;

/** The gateway's logic: worker connections on one side, the ledger on the other, and the health of nodes. */
export class Gateway {
  private readonly id: string;
  private readonly timeouts: Required<GatewaySettings>;
  private readonly sessions = new Set<Session>();
  private readonly mirror: Mirror;
  private readonly uplink: Uplink;
  private readonly health: Health;
  private readonly grace: Grace;
  private running: { shared: SessionPorts; progress: LedgerProgress; timers: Cancel[] } | undefined;
  private probes = 0;
  private losing = false;

  constructor(private readonly ports: GatewayPorts) {
    const { closedTimeoutMs = 10_000, silenceTimeoutMs = 30_000, ackTimeoutMs = 10_000 } = ports.settings;
    this.id = ports.host.randomId(10);
    this.timeouts = { closedTimeoutMs, silenceTimeoutMs, ackTimeoutMs };
    this.uplink = new Uplink(ports, () => this.mirror.cluster);
    this.health = new Health(ports.host.clock, this.id, this.timeouts, (node) => this.probe(node));
    this.grace = new Grace(SWEEP_MS + Math.min(LONGEST_HICCUP_MS, closedTimeoutMs / 2, silenceTimeoutMs / 3));
    this.mirror = new Mirror({
      reset: () => this.health.forget(),
      standingChanged: (link) => this.uplink.offerKeepalive(link),
      // It was never sent, so it need not wait for the node's death. The pause keeps further work away.
      undeliverable: (from, attempt) =>
        this.health.isClosed(from.connection) && this.uplink.reportUnanswered(from, attempt),
    });
  }

  get ready(): boolean {
    return this.running?.progress.contact !== undefined && this.grace.isolatedMs === 0;
  }

  start(): void {
    const { ports, mirror, uplink, health } = this;
    const { host } = ports;
    const progress = ports.follow(mirror);
    const registrar = new Registrar(ports, this.id);
    const shared = {
      host,
      mirror,
      progress,
      registrar,
      uplink,
      observer: health,
      ended: (session: Session) => void this.sessions.delete(session),
    };
    const timers = [
      repeat(host.clock, SWEEP_MS, () => this.sweep(progress)),
      repeat(host.clock, ANNOUNCE_MS, () => ports.announce(this.id)),
    ];
    this.running = { shared, progress, timers };
  }

  stop(): void {
    for (const cancel of this.running?.timers ?? []) cancel();
    this.running = undefined;
    for (const session of this.sessions) session.hangUp(true);
    this.uplink.stop();
  }

  accept(socket: WorkerSocket): SocketListener {
    if (!this.running) {
      socket.close();
      return { frame: () => undefined, closed: () => undefined };
    }
    const session = new Session(this.running.shared, socket);
    this.sessions.add(session);
    return session;
  }

  heardGateway(id: string): void {
    if (id !== this.id) this.health.received(id);
  }

  stats(): { connections: number; probes: number } {
    return { connections: this.mirror.links.size, probes: this.probes };
  }

  private probe(node: string): void {
    const link = this.mirror.links.get(node);
    if (!link) return;
    this.probes++;
    link.peer.send({ type: 'probe' });
  }

  private sweep({ contact, cursor }: LedgerProgress): void {
    const { grace, mirror, timeouts } = this;
    const nowMs = this.ports.host.clock.elapsedMs();
    grace.check(nowMs, contact);
    // The other gateways may think this one lost. Its workers must reach them before they are given up with it.
    if (grace.isolatedMs > timeouts.silenceTimeoutMs / 3) mirror.hangUpAll();

    // A restore can take away a report whose event this gateway never saw. A worker repeats it on a new connection.
    if (contact && cursor.position >= contact.position)
      for (const link of mirror.links.values()) if (link.missesEndFrom(contact.atMs)) link.peer.hangUp(true);

    const overdueMs = nowMs - timeouts.ackTimeoutMs;
    for (const link of overdueMs >= grace.sinceMs ? mirror.links.values() : []) {
      for (const attempt of link.takeUnanswered(overdueMs))
        this.uplink.reportUnanswered(link.from, attempt, link);
    }
    const silent = this.health.check(mirror.cluster.nodes.values(), grace.sinceMs);
    if (silent.length > 0 && grace.epoch !== undefined && !this.losing)
      void this.lose(grace.epoch, silent.slice(0, LOSSES_PER_CALL));
  }

  /** One try: the next sweep looks afresh at whether the nodes are still silent. */
  private async lose(epoch: number, nodes: Silent[]): Promise<void> {
    this.losing = true;
    await this.ports.gcs.call('node.lose', { epoch, nodes }).catch(() => undefined);
    this.losing = false;
  }
}
