import type { LedgerEvent } from '#contracts';
import { emptyCluster, evolve, nodeOn, restoreCluster, timeOf, type Cluster } from '#domain/cluster';
import type { LedgerListener } from '#runtime';
import type { Forwarder } from './forwarder.js';
import type { HealthMonitor } from './health.js';
import type { LedgerClock } from './ledger-clock.js';
import type { NodeConnection } from './node-connection.js';

const ASSIGNMENT_EVENTS = new Set([
  'attempt.placed',
  'attempt.cleared',
  'attempt.stopping',
  'attempt.signalled',
  'attempt.ended',
]);

/** Follows the ledger, and turns its events into changes of each connected node's desired state. */
export class Dispatcher implements LedgerListener {
  cluster: Cluster = emptyCluster();
  /** By node. */
  readonly connections = new Map<string, NodeConnection>();

  constructor(
    private readonly health: HealthMonitor,
    private readonly forwarder: Forwarder,
    readonly clock: LedgerClock,
  ) {}

  reset(chunks: string[]): void {
    this.cluster = restoreCluster(chunks);
    this.disconnectAll();
    this.health.reset();
  }

  disconnectAll(): void {
    for (const { peer } of this.connections.values()) peer.disconnect('cluster');
  }

  apply(events: LedgerEvent[]): void {
    const changedAttempts = new Map<NodeConnection, Set<string>>();
    const changedOn = (connection: NodeConnection): Set<string> => {
      const changed = changedAttempts.get(connection) ?? new Set();
      changedAttempts.set(connection, changed);
      return changed;
    };
    for (const event of events) {
      if (event.type === 'token.revoked') this.disconnectHolder(event.data.token);
      evolve(this.cluster, event);
      if (event.type === 'job.pinned' || (event.type === 'job.updated' && event.data.timeoutMs !== undefined))
        for (const { id, node } of this.cluster.jobs.get(event.data.job)?.attempts ?? []) {
          const connection = this.connections.get(node.name);
          if (connection?.attempt(id)) changedOn(connection).add(id);
        }
      if (!('node' in event.data)) continue;
      const connection = this.connections.get(event.data.node);
      if (!connection) {
        if (event.type === 'attempt.placed') this.declineIfClosed(event.data.node, event.data.attempt);
      } else if (nodeOn(this.cluster, connection.from)) {
        const changed = changedOn(connection);
        if ('attempt' in event.data && ASSIGNMENT_EVENTS.has(event.type)) changed.add(event.data.attempt);
        if ('successor' in event.data && event.data.successor) changed.add(event.data.successor);
        if (event.type === 'job.recalled')
          for (const { id, recalled } of connection.node.queuedAhead ?? []) if (recalled) changed.add(id);
        if (event.type === 'tunnel.opened') connection.openTunnel(event.data);
        // gcs sees no views, so a pause for a missed admission deadline cannot say which one was the last.
        if (event.type === 'node.paused' && event.data.viewVersion === 0)
          connection.outdatedView = connection.view;
      } else connection.peer.disconnect('cluster');
    }
    const latest = events.at(-1);
    if (latest) this.clock.saw(timeOf(latest));
    for (const [connection, changed] of changedAttempts) {
      connection.sendChanges(changed);
      if (connection.node.pause) this.forwarder.offerKeepalive(connection);
    }
  }

  /** The attempt was never sent, so it need not wait for the node's death. The pause keeps further work away. */
  private declineIfClosed(node: string, attempt: string): void {
    const connection = this.cluster.nodes.get(node)?.registration.connection;
    if (connection && this.health.isClosed(connection))
      this.forwarder.reportNeverSent({ node, connection }, attempt);
  }

  private disconnectHolder(token: string): void {
    const connection = this.connections.get(this.cluster.tokens.byId.get(token)?.grant.node ?? '');
    if (connection?.node.registration.token === token) connection.peer.disconnect('worker');
  }
}
