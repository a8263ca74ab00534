import type { NodeView } from '#contracts';

const MAX_NODES = 100_000;
const MAX_CONNECTIONS = 3;

/**
 * The latest view of each node. A view may arrive before the ledger shows its connection, or after a
 * later connection's, so the last few connections are kept apart.
 */
export class Views {
  private readonly byNode = new Map<string, NodeView[]>();

  /** False when a newer view of that connection is known. */
  put(view: NodeView): boolean {
    const known = this.byNode.get(view.node) ?? [];
    if (known.some((it) => it.connection === view.connection && it.version >= view.version)) return false;
    const others = known.filter((it) => it.connection !== view.connection);
    this.byNode.delete(view.node);
    this.byNode.set(view.node, [view, ...others].slice(0, MAX_CONNECTIONS));
    if (this.byNode.size > MAX_NODES) this.byNode.delete(this.byNode.keys().next().value ?? '');
    return true;
  }

  of(node: string, connection: string): NodeView | undefined {
    return this.byNode.get(node)?.find((view) => view.connection === connection);
  }

  delete(node: string): void {
    this.byNode.delete(node);
  }
}
