import type { Account, Line } from '../../cluster/index.js';
import type { Entry } from './entry.js';
import type { FreedNodes } from './freed-nodes.js';
import { Heap, type HeapItem } from './heap.js';
import type { OwnerQueue } from './owner-queue.js';

/** After this many owners in a row have nothing left to try, the room has most likely run out for all. */
const FIRST_SWEEP_AFTER = 8;

interface Branch extends HeapItem {
  readonly parent: Branch | undefined;
  /** Absent for an owner. */
  readonly children: Heap<Branch> | undefined;
  /** The first entry under it, and its owner's branch. */
  first: Head | undefined;
}

interface Head {
  readonly entry: Entry;
  readonly owner: OwnerQueue;
  readonly branch: Branch;
}

/**
 * Merges the owners' queues into the line, for one plan. It is the tree of accounts, with a heap at each fork. A
 * placement changes the standing of only those accounts that are above it, so only that path is put in order again.
 */
export class Walk {
  private root: Branch;
  private latest: Head | undefined;
  private sweepAfter = FIRST_SWEEP_AFTER;

  constructor(
    private readonly owners: ReadonlyMap<Account, OwnerQueue>,
    private readonly line: Line,
    private readonly freed: FreedNodes,
  ) {
    this.root = this.build();
  }

  next(): Entry | undefined {
    if (this.latest) this.update(this.latest.owner, this.latest.branch);
    for (let stale = 1; (this.latest = this.root.first); stale++) {
      const { entry, owner, branch } = this.latest;
      if (owner.first(this.freed, this.line.assumed) === entry) return entry;
      if (stale < this.sweepAfter) this.update(owner, branch);
      else {
        this.sweepAfter *= 2;
        this.root = this.build();
      }
    }
    return undefined;
  }

  private build(): Branch {
    const compare = ({ first: a }: Branch, { first: b }: Branch): number =>
      a && b ? this.line.compare(a.entry, b.entry) : 0;
    const fork = (parent?: Branch): Branch => ({
      parent,
      children: new Heap(compare),
      first: undefined,
      heapIndex: -1,
    });
    const root = fork();
    const forks = new Map<Account, Branch>();
    const forkOf = (account: Account | undefined): Branch => {
      if (!account) return root;
      const branch = forks.get(account) ?? fork(forkOf(account.parent));
      forks.set(account, branch);
      return branch;
    };
    for (const owner of this.owners.values()) {
      const entry = owner.first(this.freed, this.line.assumed);
      if (entry)
        this.put(
          { parent: forkOf(owner.account.parent), children: undefined, first: undefined, heapIndex: -1 },
          owner,
          entry,
        );
    }
    return root;
  }

  private update(owner: OwnerQueue, branch: Branch): void {
    this.put(branch, owner, owner.first(this.freed, this.line.assumed));
  }

  private put(branch: Branch, owner: OwnerQueue, entry: Entry | undefined): void {
    branch.first = entry && { entry, owner, branch };
    for (let at = branch; at.parent?.children; at = at.parent) {
      const { children } = at.parent;
      if (at.first) children.put(at);
      else children.delete(at);
      at.parent.first = children.first?.first;
    }
  }
}
