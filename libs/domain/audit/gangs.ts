import type { LedgerEvent, Strategy } from '#contracts';
import { Check } from './check.js';

/** A gang or a group. */
interface Placement {
  name: string;
  strategy: Strategy;
  size: number;
  /** By the index of each member or bundle that is placed. */
  nodes: Map<number, string>;
}

/** A gang or group is placed in one run of events, whole and in keeping with its strategy. */
export class GangCheck extends Check {
  private readonly gangs = new Map<string, Placement>();
  private readonly groups = new Map<string, Placement>();
  /** What the current run of events places. */
  private placing: Placement | undefined;

  see({ type, data }: LedgerEvent): void {
    if (type === 'attempt.placed') return this.place(this.gangs.get(data.job), data.task, data.node);
    if (type === 'bundle.placed') return this.place(this.groups.get(data.group), data.bundle, data.node);
    this.endRun();

    if (type === 'job.submitted' && data.spec.gang) {
      const { gang: strategy, tasks: size } = data.spec;
      this.gangs.set(data.job, { name: `gang ${data.job}`, strategy, size, nodes: new Map() });
    } else if (type === 'gang.settled') this.gangs.get(data.job)?.nodes.clear();
    else if (type === 'job.ended') this.gangs.delete(data.job);
    else if (type === 'group.created') {
      const { group, strategy, bundles } = data;
      if (this.groups.has(group)) this.report(`group ${group} is created twice`);
      this.groups.set(group, { name: `group ${group}`, strategy, size: bundles.length, nodes: new Map() });
    } else if (type === 'group.placed') {
      const group = this.groups.get(data.group);
      if (!group || group.nodes.size < group.size)
        this.report(`group ${data.group} is said to be placed, and is not`);
    } else if (type === 'group.rescheduling') {
      for (const bundle of data.bundles) this.groups.get(data.group)?.nodes.delete(bundle);
    } else if (type === 'group.yielded' || type === 'group.preempted')
      this.groups.get(data.group)?.nodes.clear();
    else if (type === 'group.removed') this.groups.delete(data.group);
  }

  endRun(): void {
    if (!this.placing) return;
    const { name, strategy, size, nodes } = this.placing;
    this.placing = undefined;
    const distinct = new Set(nodes.values()).size;
    if (nodes.size < size) this.report(`${name} is placed in part: ${nodes.size} of ${size}`);
    else if (
      (strategy === 'STRICT_PACK' && distinct > 1) ||
      (strategy === 'STRICT_SPREAD' && distinct < size)
    )
      this.report(`${name} is on ${distinct} nodes, against ${strategy}`);
  }

  private place(placement: Placement | undefined, index: number, node: string): void {
    if (placement !== this.placing) this.endRun();
    this.placing = placement;
    placement?.nodes.set(index, node);
  }
}
