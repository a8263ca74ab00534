import type { EventData, LedgerEvent, NodeOffer } from '#contracts';
import type { Complain } from './check.js';
import { Tally } from './tally.js';

export interface AuditedNode {
  readonly name: string;
  offer: NodeOffer;
  dead: boolean;
  draining: boolean;
  paused: boolean;
  withheldBytes?: number;
  readonly given: Tally;
  attempts: number;
  bundles: number;
}

/** Which nodes exist, and whether each may be given work. */
export class Nodes {
  readonly byName = new Map<string, AuditedNode>();

  see({ type, data }: LedgerEvent, complain: Complain): void {
    if (type === 'node.registered') return this.register(data, complain);
    const node = type.startsWith('node.') && 'node' in data && this.byName.get(data.node);
    if (!node) return;
    if (type === 'node.died') Object.assign(node, { dead: true, paused: false, withheldBytes: undefined });
    else if (type === 'node.draining' || type === 'node.undrained') node.draining = type === 'node.draining';
    else if (type === 'node.paused') node.paused = true;
    else if (type === 'node.resumed')
      Object.assign(node, { paused: false, withheldBytes: data.withheldBytes });
    else if (type === 'node.retired') this.byName.delete(node.name);
    const isEmptied = type === 'node.retired' || (type === 'node.draining' && data.reason === 'idle');
    if (isEmptied && node.attempts + node.bundles > 0)
      complain(`node ${node.name} is taken out as idle while it holds work`);
  }

  /** The node that `what` is placed on. */
  receiving(name: string, what: string, complain: Complain): AuditedNode | undefined {
    const node = this.byName.get(name);
    const state = !node
      ? 'not in the cluster'
      : node.dead
        ? 'dead'
        : node.draining
          ? 'draining'
          : node.paused && 'paused';
    if (state) complain(`${what} is placed on node ${name}, which is ${state}`);
    return node;
  }

  private register({ node: name, offer }: EventData<'node.registered'>, complain: Complain): void {
    const node = this.byName.get(name);
    if (!node && offer)
      this.byName.set(name, {
        name,
        offer,
        dead: false,
        draining: false,
        paused: false,
        given: new Tally(),
        attempts: 0,
        bundles: 0,
      });
    if (!node) return offer ? undefined : complain(`node ${name} registers without an offer`);
    if (node.dead && node.attempts + node.bundles > 0) complain(`node ${name} kept work while it was dead`);
    Object.assign(node, { dead: false, offer: offer ?? node.offer });
    const excess = node.given.excess(node.offer.resources);
    if (excess) complain(`node ${name} is given ${excess}`);
  }
}
