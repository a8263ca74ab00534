import type { LedgerEvent } from '#contracts';
import type { SimulatedNode } from '../cluster/node.js';
import { scriptOf } from '../cluster/script.js';
import type { World } from '../world/world.js';
import type { Witness } from './witness.js';

/**
 * A task that cannot start on a broken node neither fails nor spends a retry, while two good nodes are open: for a
 * gang, one more than it has members. Any two of the site's nodes can hold a job that is tied to no group, claim or
 * label. A job that has started nowhere has this promise once for each node, as it may be the job that is broken.
 */
export class BrokenNodeCheck {
  constructor(
    private readonly world: World,
    private readonly witness: Witness,
    private readonly ownNodes: () => SimulatedNode[],
  ) {
    witness.listeners.push((event) => this.see(event));
  }

  private see({ type, data }: LedgerEvent): void {
    if (type !== 'attempt.ended' && type !== 'gang.settled') return;
    const ending = type === 'attempt.ended' ? data : data.failure;
    const costs = data.verdict?.outcome === 'FAILED' || data.verdict?.spends !== undefined;
    const job = this.witness.cluster.jobs.get(data.job);
    if (!job || !costs || ending?.reason !== 'START_FAILED') return;
    const { group, demand, gang, tasks, timeoutMs, command } = job.spec;
    if (group !== undefined || demand.claims || demand.selector) return;
    // Its own failures may have kept it off the good nodes.
    if (timeoutMs || scriptOf(command).exitCode) return;
    const streak = job.streaks?.get(ending.node);
    if (!job.hasStarted && streak && !streak.exclusion) return;
    const good = this.ownNodes().filter((node) => this.isGood(node));
    if (good.length > (gang ? tasks : 1))
      this.world.fail(
        `job ${job.id} pays for the broken node ${ending.node}, beside ${good.length} good ones`,
      );
  }

  private isGood({ machine }: SimulatedNode): boolean {
    const node = this.witness.cluster.nodes.get(machine.name);
    return !machine.broken && node?.life === 'alive' && !node.drain && node.quarantines.length === 0;
  }
}
