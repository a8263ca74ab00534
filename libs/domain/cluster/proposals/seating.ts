import type { Demand, DeviceGrant, Resources, Seat, Strategy } from '#contracts';
import { refusalWithin } from '../../devices/index.js';
import { addTo, shortfall } from '../amounts.js';
import type { Cluster } from '../cluster.js';
import { devicesInUse, type Bundle } from '../groups/group.js';
import { groupOf } from '../jobs/evolve.js';
import type { Job } from '../jobs/job.js';
import { closure, isWithheld, type Node } from '../nodes/node.js';
import { matchesSelector } from '../selector.js';

export function keepsStrategy(strategy: Strategy, nodes: readonly string[]): boolean {
  const distinct = new Set(nodes).size;
  return strategy === 'STRICT_PACK'
    ? distinct === 1
    : strategy !== 'STRICT_SPREAD' || distinct === nodes.length;
}

/** Rechecks the seats of one proposal, each on top of those before it. Each method gives the code of its refusal. */
export class Seating {
  private readonly used = new Map<Node | Bundle, Resources>();
  private readonly tasks = new Map<Node, number>();
  /** A device can be within reach of several nodes, so those taken from nodes are kept together. */
  private readonly grants = new Map<Bundle | undefined, DeviceGrant[]>();

  constructor(private readonly cluster: Cluster) {}

  bundle(seat: Seat, demand: Demand): string | undefined {
    const node = this.cluster.nodes.get(seat.node);
    return node ? (this.open(node, demand) ?? this.take(node, undefined, seat, demand)) : 'unknown-node';
  }

  task(seat: Seat, job: Job, demand: Demand): string | undefined {
    const node = this.cluster.nodes.get(seat.node);
    if (!node) return 'unknown-node';
    const closed = this.open(node, demand);
    if (closed) return closed;
    if (isWithheld(node, demand.memoryBytes)) return 'size-withheld';
    const tasks = (this.tasks.get(node) ?? node.attempts.size) + 1;
    if (tasks > node.offer.maxTasks) return 'task-limit';
    this.tasks.set(node, tasks);
    if (job.spec.group === undefined) return this.take(node, undefined, seat, demand);
    const bundle = groupOf(this.cluster, job)?.bundles[seat.bundle ?? -1];
    if (bundle?.node !== node || (job.spec.bundle ?? bundle.index) !== bundle.index) return 'wrong-bundle';
    return this.take(node, bundle, seat, demand);
  }

  private open(node: Node, demand: Demand): string | undefined {
    const closed = closure(node);
    if (closed) return `node-${closed}`;
    return matchesSelector(node.labels, demand.selector) ? undefined : 'wrong-label';
  }

  private take(node: Node, bundle: Bundle | undefined, seat: Seat, demand: Demand): string | undefined {
    const holder = bundle ?? node;
    const used = this.used.get(holder) ?? { ...holder.used };
    if (shortfall(bundle?.demand ?? node.offer.resources, used, demand)) return 'no-room';
    addTo(used, demand);
    this.used.set(holder, used);

    const { devices = [] } = seat;
    if (devices.length < (demand.gpu?.count ?? 0)) return 'devices-missing';
    if (devices.length === 0) return undefined;
    if (!bundle && seat.inventory !== this.cluster.devices.versionFor(node)) return 'stale-inventory';
    const taken = this.grants.get(bundle) ?? (bundle ? devicesInUse(bundle) : []);
    const refusal = bundle
      ? refusalWithin(bundle.devices ?? [], taken, devices)
      : this.cluster.devices.refusal(node, devices, taken);
    taken.push(...devices);
    this.grants.set(bundle, taken);
    return refusal && 'devices-taken';
  }
}
