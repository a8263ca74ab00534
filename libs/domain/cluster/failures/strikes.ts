import type { Strike } from '#contracts';

export const STRIKES_KEPT = 5;
/** An owner whose work fails on more nodes than this says little about any of them. */
const NODES_KEPT = 16;

export interface OwnerStrikes {
  /** Oldest first, and one for each job. */
  readonly byNode: Map<string, readonly Strike[]>;
  /** The position of the owner's last success on any node, since there have been strikes. */
  succeededAt: number;
}

/** The latest failures of each owner's jobs, on the nodes where nothing of that owner has succeeded since. */
export class Strikes {
  readonly byOwner = new Map<string, OwnerStrikes>();

  of(owner: string, node: string): readonly Strike[] {
    return this.byOwner.get(owner)?.byNode.get(node) ?? [];
  }

  on(node: string): Strike[] {
    return [...this.byOwner.keys()].flatMap((owner) => this.of(owner, node));
  }

  add(node: string, strike: Strike): void {
    const own = this.byOwner.get(strike.owner) ?? { byNode: new Map<string, Strike[]>(), succeededAt: 0 };
    const others = this.of(strike.owner, node).filter(({ job }) => job !== strike.job);
    this.byOwner.set(strike.owner, own);
    own.byNode.delete(node);
    own.byNode.set(node, [...others, strike].slice(-STRIKES_KEPT));
    const [oldest = node] = own.byNode.keys();
    if (own.byNode.size > NODES_KEPT) own.byNode.delete(oldest);
  }

  confirm(owner: string, node: string, isConfirmed: (strike: Strike) => boolean): void {
    const strikes = this.of(owner, node);
    if (!strikes.some((strike) => !strike.confirmed && isConfirmed(strike))) return;
    const confirmed = strikes.map((strike) =>
      isConfirmed(strike) ? { ...strike, confirmed: true } : strike,
    );
    this.byOwner.get(owner)?.byNode.set(node, confirmed);
  }

  noteSuccess(owner: string, node: string, position: number): void {
    const own = this.byOwner.get(owner);
    if (!own) return;
    own.succeededAt = position;
    this.clear(node, owner);
  }

  /** Of every owner, unless one is named. */
  clear(node: string, owner?: string): void {
    for (const name of owner === undefined ? this.byOwner.keys() : [owner]) {
      const byNode = this.byOwner.get(name)?.byNode;
      if (byNode?.delete(node) && byNode.size === 0) this.byOwner.delete(name);
    }
  }
}
