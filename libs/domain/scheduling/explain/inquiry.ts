import type { WaitExplanation, WorkReference } from '#contracts';
import { type Account, type Group, isJob, type Job, type Line } from '../../cluster/index.js';
import type { NodeInfo } from '../../fit/index.js';
import { cleared, ownBundles, unreported } from '../nodes/cleared.js';
import type { Entry } from '../queue/entry.js';
import { lineAt, type SchedulerState } from '../state.js';
import { mapInSlices, type Sliced } from './slices.js';

/** Each owner's entries, the next one last. Sorting them costs most of a question, so several may share it. */
export type SortedQueues = ReadonlyMap<Account, readonly Entry[]>;

/**
 * One question to the scheduler. It changes nothing.
 *
 * An answer looks at every node and at much of the queue, which takes too long to hold up placement for. So it is made
 * in slices, between which the state may move on. The verdict is of the nodes at one moment. The line and the start are
 * estimates anyway, and take each node and each entry as it is when they come to it.
 */
export class Inquiry {
  /** As it stands, with nothing assumed. */
  readonly line: Line;
  private emptied: { group: Group | undefined; nodes: NodeInfo[] } | undefined;

  /** Without `projects`, the asker sees all. */
  constructor(
    readonly state: SchedulerState,
    readonly nowMs: number,
    private readonly projects?: readonly string[],
    readonly sorted?: SortedQueues,
  ) {
    this.refresh();
    this.line = lineAt(state, nowMs, true);
  }

  /** Each slice of the work sees the ledger's state, and none of the proposals that are in flight. */
  *run<Result>(work: Sliced<Result>): Sliced<Result> {
    for (let step = work.next(); ; step = work.next()) {
      if (step.done) return step.value;
      yield;
      this.refresh();
    }
  }

  sees(project: string): boolean {
    return this.projects?.includes(project) ?? true;
  }

  referenceTo(work: Job | Group): WorkReference {
    const { project } = work;
    if (!this.sees(project)) return {};
    return isJob(work) ? { job: work.id, name: work.spec.name, project } : { group: work.name, project };
  }

  /** A drain, a quarantine and an exclusion may be lifted, so such a node still counts as one that could hold the work. */
  *emptiedFor(owner?: Job | Group): Sliced<NodeInfo[]> {
    const { cluster, nodes } = this.state;
    // Only a group keeps anything of its own on them.
    const group = owner && !isJob(owner) ? owner : undefined;
    if (this.emptied && this.emptied.group === group) return this.emptied.nodes;
    const [unused, staying] = [cluster.devices.unused(), ownBundles(group)];
    const open = yield* mapInSlices(nodes.all.values(), (now) => {
      const node = cluster.nodes.get(now.name);
      const info = node && unreported(cleared(unused, node, now, staying));
      return info?.draining || info?.quarantined ? { ...info, draining: false, quarantined: false } : info;
    });
    this.emptied = { group, nodes: open };
    return open;
  }

  private refresh(): void {
    this.state.nodes.refresh();
    this.state.queue.refresh();
  }
}

export function told(prospect: WaitExplanation['prospect'], summary: string): WaitExplanation {
  return { prospect, summary, details: [], timedOut: false };
}
