import type { LedgerEvent } from '#contracts';
import { emptyCluster, evolve, nodeOn, restoreCluster, type Cluster } from '#domain/cluster';
import type { LedgerListener } from '#runtime';
import type { Link } from './link.js';

export interface MirrorListener {
  /** The state was dropped; the links went with it. */
  reset(): void;
  /** The node's pause, or what it holds, has changed. */
  standingChanged(link: Link): void;
  /** An attempt was placed on a node that has no link here. */
  undeliverable(from: Link['from'], attempt: string): void;
}

/** Follows the ledger, and turns its events into changes of each linked node's desired state. */
export class Mirror implements LedgerListener {
  cluster: Cluster = emptyCluster();
  /** By node. */
  readonly links = new Map<string, Link>();

  constructor(private readonly listener: MirrorListener) {}

  reset(chunks: string[]): void {
    this.cluster = restoreCluster(chunks);
    this.hangUpAll();
    this.listener.reset();
  }

  hangUpAll(): void {
    for (const link of this.links.values()) link.peer.hangUp(true);
  }

  apply(events: LedgerEvent[]): void {
    const touched = new Set<Link>();
    for (const event of events) {
      if (event.type === 'token.revoked') this.revoke(event.data.token);
      evolve(this.cluster, event);
      if (!('node' in event.data)) continue;
      const link = this.links.get(event.data.node);
      if (link && !nodeOn(this.cluster, link.from)) link.peer.hangUp(true);
      else if (link) touched.add(this.route(link, event));
      else if (event.type === 'attempt.placed') this.bounce(event.data.node, event.data.attempt);
    }
    for (const link of touched) {
      link.flush();
      if (link.node.pause) this.listener.standingChanged(link);
    }
  }

  private route(link: Link, { type, data }: LedgerEvent): Link {
    // gcs sees no views, so a pause for a missed admission deadline cannot say which one was the last.
    if (type === 'node.paused' && data.viewVersion === 0) link.outdated = link.view;
    if (
      type === 'attempt.placed' ||
      type === 'attempt.cleared' ||
      type === 'attempt.stopping' ||
      type === 'attempt.ended'
    ) {
      link.change(data.attempt, this.cluster.attempts.get(data.attempt));
    }
    return link;
  }

  private bounce(node: string, attempt: string): void {
    const connection = this.cluster.nodes.get(node)?.registration.connection;
    if (connection) this.listener.undeliverable({ node, connection }, attempt);
  }

  private revoke(token: string): void {
    const link = this.links.get(this.cluster.tokens.byId.get(token)?.grant.node ?? '');
    if (link?.node.registration.token === token) link.peer.hangUp(false);
  }
}
