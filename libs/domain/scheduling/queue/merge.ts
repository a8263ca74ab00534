import type { Account, Line, Waiting } from '../../cluster/index.js';
import { Heap, type HeapItem } from './heap.js';

interface Branch<Head> extends HeapItem {
  readonly parent: Branch<Head> | undefined;
  /** Absent until it has one. */
  children: Heap<Branch<Head>> | undefined;
  /** The first work under it. */
  first: Head | undefined;
}

/**
 * Merges the owners' queues into the line. It is the tree of accounts, with a heap at each fork. A placement changes
 * the standing of only those accounts that are above it, so only that path is put in order again.
 */
export class Merge<Head extends Waiting> {
  private readonly branches = new Map<Account | undefined, Branch<Head>>();
  private readonly root = this.branchOf(undefined);

  /** A later line may take its place. What was put before then stays where the earlier one put it. */
  constructor(public line: Line) {}

  get first(): Head | undefined {
    return this.root.first;
  }

  /** Call it whenever the owner's first work changes, or the line has assumed more of the owner's. */
  put(owner: Account, first: Head | undefined): void {
    let at = this.branchOf(owner);
    for (at.first = first; at.parent; at = at.parent) {
      const children = (at.parent.children ??= new Heap(this.compare));
      if (at.first) children.put(at);
      else children.delete(at);
      at.parent.first = children.first?.first;
    }
  }

  private readonly compare = ({ first: a }: Branch<Head>, { first: b }: Branch<Head>): number =>
    a && b ? this.line.compare(a, b) : 0;

  private branchOf(account: Account | undefined): Branch<Head> {
    const known = this.branches.get(account);
    if (known) return known;
    const parent = account && this.branchOf(account.parent);
    const branch = { parent, children: undefined, first: undefined, heapIndex: -1 };
    this.branches.set(account, branch);
    return branch;
  }
}
