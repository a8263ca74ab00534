import type { LedgerEvent, Strategy } from '#contracts';
import type { Check, Complain } from './check.js';

interface Whole {
  name: string;
  strategy: Strategy;
  /** For each member or bundle. */
  nodes: (string | undefined)[];
}

function judge({ name, strategy, nodes }: Whole, complain: Complain): void {
  const placed = nodes.filter((node) => node !== undefined).length;
  const distinct = new Set(nodes).size;
  if (placed < nodes.length) complain(`${name} is placed in part: ${placed} of ${nodes.length}`);
  else if (strategy === 'STRICT_PACK' ? distinct > 1 : strategy === 'STRICT_SPREAD' && distinct < placed)
    complain(`${name} is on ${distinct} nodes, against ${strategy}`);
}

/** A gang or group is placed in one run of events, whole and in keeping with its strategy. */
export class WholenessCheck implements Check {
  private readonly gangs = new Map<string, Whole>();
  private readonly groups = new Map<string, Whole>();
  private placing: Whole | undefined;

  see({ type, data }: LedgerEvent, complain: Complain): void {
    const whole =
      type === 'attempt.placed'
        ? this.gangs.get(data.job)
        : type === 'bundle.placed'
          ? this.groups.get(data.group)
          : undefined;
    if (whole !== this.placing) this.end(complain);
    this.placing = whole;
    switch (type) {
      case 'job.submitted':
        if (data.spec.gang)
          this.gangs.set(data.job, {
            name: `gang ${data.job}`,
            strategy: data.spec.gang,
            nodes: Array<undefined>(data.spec.tasks).fill(undefined),
          });
        return;
      case 'attempt.placed':
        if (whole) whole.nodes[data.task] = data.node;
        return;
      case 'gang.settled':
        return void this.gangs.get(data.job)?.nodes.fill(undefined);
      case 'job.ended':
        return void this.gangs.delete(data.job);
      case 'group.created':
        if (this.groups.has(data.group)) complain(`group ${data.group} is created twice`);
        return void this.groups.set(data.group, {
          name: `group ${data.group}`,
          strategy: data.strategy,
          nodes: data.bundles.map(() => undefined),
        });
      case 'bundle.placed':
        if (whole) whole.nodes[data.bundle] = data.node;
        return;
      case 'group.placed':
        if (this.groups.get(data.group)?.nodes.includes(undefined) ?? true)
          complain(`group ${data.group} is said to be placed, and is not`);
        return;
      case 'group.rescheduling':
        for (const bundle of data.bundles)
          this.groups.get(data.group)?.nodes.fill(undefined, bundle, bundle + 1);
        return;
      case 'group.yielded':
        return void this.groups.get(data.group)?.nodes.fill(undefined);
      case 'group.removed':
        return void this.groups.delete(data.group);
      default:
    }
  }

  end(complain: Complain): void {
    if (this.placing) judge(this.placing, complain);
    this.placing = undefined;
  }
}
