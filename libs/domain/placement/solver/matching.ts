import type { Kind } from './kinds.js';
import { type Choice, LazyList, type Trial } from './trial.js';

interface Suitor extends Kind {
  readonly candidates: LazyList<string>;
  readonly verdicts: Map<string, boolean>;
  /** Every candidate before this one is matched, or does not fit. A matched node never comes free. */
  cursor: number;
}

/** How the search reached a kind: `by` would take `node` from it. */
type Trail = Map<Suitor, { by: Suitor; node: string } | undefined>;

/** A bipartite matching of bundles to nodes, grown by augmenting paths over kinds of bundle. */
class Matching {
  readonly owners = new Map<string, Suitor>();

  constructor(
    private readonly trial: Trial,
    private readonly barred: ReadonlySet<string>,
  ) {}

  /** Finds the kind one more node, moving other kinds along if it must. */
  grow(root: Suitor): boolean {
    const trail: Trail = new Map([[root, undefined]]);
    if (this.settle(root, trail)) return true;
    for (const by of trail.keys()) {
      for (let at = 0, node; (node = by.candidates.at(at)) !== undefined; at++) {
        const owner = this.owners.get(node);
        if (!owner || trail.has(owner) || !this.fits(by, node)) continue;
        trail.set(owner, { by, node });
        if (this.settle(owner, trail)) return true;
      }
    }
    return false;
  }

  private settle(suitor: Suitor, trail: Trail): boolean {
    for (let node; (node = suitor.candidates.at(suitor.cursor)) !== undefined; suitor.cursor++) {
      if (this.owners.has(node) || this.barred.has(node) || !this.fits(suitor, node)) continue;
      this.owners.set(node, suitor);
      for (let step = trail.get(suitor); step; step = trail.get(step.by)) this.owners.set(step.node, step.by);
      return true;
    }
    return false;
  }

  private fits({ verdicts, demand }: Suitor, node: string): boolean {
    let fits = verdicts.get(node);
    if (fits === undefined) {
      verdicts.set(node, (fits = this.trial.take(node, demand)));
      if (fits) this.trial.undo();
    }
    return fits;
  }
}

/** A node of its own for each bundle, off the survivors' nodes, if there is any such way. Takes nothing. */
export function match(
  trial: Trial,
  kinds: readonly Kind[],
  survivors: readonly string[],
): Choice[] | undefined {
  const matching = new Matching(trial, new Set(survivors));
  for (const { demand, bundles } of kinds) {
    const candidates = new LazyList(trial.candidates(demand));
    const suitor = { demand, bundles: bundles.toReversed(), candidates, verdicts: new Map(), cursor: 0 };
    if (!bundles.every(() => matching.grow(suitor))) return undefined;
  }
  return [...matching.owners].map(([node, suitor]) => ({ bundle: suitor.bundles.pop() ?? 0, node }));
}
