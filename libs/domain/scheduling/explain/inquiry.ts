import type { WaitExplanation, WorkReference } from '#contracts';
import { type Group, isJob, type Job, type Line } from '../../cluster/index.js';
import type { NodeInfo } from '../../fit/index.js';
import { emptiedNodes } from '../nodes/cleared.js';
import { lineAt, type SchedulerState } from '../state.js';

/** One question to the scheduler. It changes nothing. */
export class Inquiry {
  /** As it stands, with nothing assumed. */
  readonly line: Line;
  private emptied: { owner: Job | Group; nodes: NodeInfo[] } | undefined;

  /** Without `projects`, the asker sees all. */
  constructor(
    readonly state: SchedulerState,
    readonly nowMs: number,
    private readonly projects?: readonly string[],
  ) {
    state.nodes.refresh();
    state.queue.refresh();
    this.line = lineAt(state, nowMs, true);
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
  emptiedFor(owner: Job | Group): NodeInfo[] {
    const { cluster, nodes } = this.state;
    // Only a group keeps anything of its own on them.
    if (this.emptied && (this.emptied.owner === owner || (isJob(owner) && isJob(this.emptied.owner))))
      return this.emptied.nodes;
    const open = emptiedNodes(cluster, nodes.all, owner).map((node) =>
      node.draining || node.quarantined ? { ...node, draining: false, quarantined: false } : node,
    );
    this.emptied = { owner, nodes: open };
    return open;
  }
}

export function told(prospect: WaitExplanation['prospect'], summary: string): WaitExplanation {
  return { prospect, summary, details: [], timedOut: false };
}
