import type { Demand } from '#contracts';
import type { DemandClass } from './demands.js';
import { LazyList, type Transaction } from './transaction.js';

/** A class of demand, as one side of the bipartite graph. */
interface Vertex extends DemandClass {
  readonly candidates: LazyList<string>;
  readonly fits: Map<string, boolean>;
  /** Every candidate before this one is matched, or does not fit. A matched node never comes free. */
  cursor: number;
}

/** How the search reached each vertex: `by` would take `node` from it. */
type Paths = Map<Vertex, { by: Vertex; node: string } | undefined>;

/** A bipartite matching of members to nodes, grown by augmenting paths over classes of demand. */
class Matching {
  readonly owners = new Map<string, Vertex>();

  constructor(
    private readonly transaction: Transaction,
    private readonly barred: ReadonlySet<string>,
  ) {}

  /** Finds the class one more node, moving other classes along if it must. */
  grow(root: Vertex): boolean {
    const paths: Paths = new Map([[root, undefined]]);
    if (this.augment(root, paths)) return true;
    for (const by of paths.keys()) {
      for (const node of by.candidates) {
        const owner = this.owners.get(node);
        if (!owner || paths.has(owner) || !this.fits(by, node)) continue;
        paths.set(owner, { by, node });
        if (this.augment(owner, paths)) return true;
      }
    }
    return false;
  }

  /** Gives the vertex a free node, and hands each node on the path to it to the vertex before. */
  private augment(vertex: Vertex, paths: Paths): boolean {
    for (; ; vertex.cursor++) {
      const node = vertex.candidates.at(vertex.cursor);
      if (node === undefined) return false;
      if (this.owners.has(node) || this.barred.has(node) || !this.fits(vertex, node)) continue;
      this.owners.set(node, vertex);
      for (let step = paths.get(vertex); step; step = paths.get(step.by)) this.owners.set(step.node, step.by);
      return true;
    }
  }

  private fits({ fits, demand }: Vertex, node: string): boolean {
    const known = fits.get(node);
    if (known !== undefined) return known;
    const placed = this.transaction.place(node, demand);
    if (placed) this.transaction.undo();
    fits.set(node, placed);
    return placed;
  }
}

/** A node of its own for each member, off the survivors' nodes, if there is any such way. Places nothing. */
export function match(
  transaction: Transaction,
  classes: readonly DemandClass[],
  survivors: readonly string[],
): { member: number; demand: Demand; node: string }[] | undefined {
  const matching = new Matching(transaction, new Set(survivors));
  for (const { demand, members } of classes) {
    const candidates = new LazyList(transaction.candidates(demand));
    const vertex = { demand, members: members.toReversed(), candidates, fits: new Map(), cursor: 0 };
    if (!members.every(() => matching.grow(vertex))) return undefined;
  }
  return [...matching.owners].map(([node, { members, demand }]) => ({
    member: members.pop() ?? 0,
    demand,
    node,
  }));
}
