import type { DeviceGrant, EventData, LedgerEvent, Resources } from '#contracts';
import { Check } from './check.js';
import { DeviceInventory, LiveGrants, keyOf } from './devices.js';
import { ResourceUse, type AuditedNode, type NodeCheck } from './nodes.js';

interface Allocation {
  node: AuditedNode;
  resources: Resources;
  devices: readonly DeviceGrant[];
  /** For an attempt that runs inside one. */
  bundle?: Bundle;
  isReleased?: boolean;
}

interface Bundle extends Allocation {
  used: ResourceUse;
  usedDevices: LiveGrants;
  attempts: Set<Allocation>;
}

/** No node, bundle, device or counter is given more than it has. */
export class CapacityCheck extends Check {
  private readonly inventory = new DeviceInventory();
  private readonly usedDevices = new LiveGrants();
  private readonly attempts = new Map<string, Allocation>();
  private readonly groups = new Map<string, { demands: Resources[]; placed: Map<number, Bundle> }>();

  constructor(
    report: (message: string) => void,
    private readonly nodes: NodeCheck,
  ) {
    super(report);
  }

  see(event: LedgerEvent): void {
    this.inventory.see(event);
    const { type, data } = event;
    if (type === 'attempt.placed') this.placeAttempt(data);
    else if (type === 'attempt.released') this.releaseAttempt(data.attempt);
    else if (type === 'attempt.ended') this.endAttempt(data.attempt);
    else if (type === 'group.created')
      this.groups.set(data.group, { demands: data.bundles, placed: new Map() });
    else if (type === 'bundle.placed') this.placeBundle(data);
    else if (type === 'group.rescheduling') this.releaseBundles(data.group, data.bundles);
    else if (type === 'group.yielded' || type === 'group.preempted' || type === 'group.removed')
      this.releaseBundles(data.group);
    if (type === 'group.removed') this.groups.delete(data.group);
  }

  private placeAttempt(placed: EventData<'attempt.placed'>): void {
    const { attempt: id, resources, devices = [], group, bundle: index } = placed;
    const node = this.nodes.target(placed.node, `attempt ${id}`);
    if (!node) return;
    const bundle = group === undefined ? undefined : this.groups.get(group)?.placed.get(index ?? -1);
    if (group !== undefined && bundle?.node !== node)
      return this.report(
        `attempt ${id} is placed in bundle ${index} of ${group}, which is not on ${node.name}`,
      );
    const attempt = { node, resources, devices, bundle };
    this.attempts.set(id, attempt);
    node.attempts++;
    this.count(attempt, 1);
    if (!bundle) return this.checkNode(attempt);
    bundle.attempts.add(attempt);
    const excess = bundle.used.excess(bundle.resources) ?? bundle.usedDevices.excess(bundle.devices, devices);
    if (excess) this.report(`bundle ${index} of ${group} is given ${excess}`);
  }

  private releaseAttempt(id: string): void {
    const attempt = this.attempts.get(id);
    if (!attempt || attempt.isReleased) return;
    attempt.isReleased = true;
    attempt.node.released++;
    this.free(attempt);
  }

  private endAttempt(id: string): void {
    const attempt = this.attempts.get(id);
    if (!attempt) return;
    this.attempts.delete(id);
    attempt.node.attempts--;
    if (attempt.isReleased) attempt.node.released--;
    else this.free(attempt);
  }

  private free(attempt: Allocation): void {
    attempt.bundle?.attempts.delete(attempt);
    this.count(attempt, -1);
  }

  private placeBundle({ bundle: index, devices = [], ...placed }: EventData<'bundle.placed'>): void {
    const name = `bundle ${index} of ${placed.group}`;
    const group = this.groups.get(placed.group);
    const resources = group?.demands[index];
    if (!group || !resources || group.placed.has(index))
      return this.report(`${name} is placed, but does not wait`);
    const node = this.nodes.target(placed.node, name);
    if (!node) return;
    const unused = {
      used: new ResourceUse(),
      usedDevices: new LiveGrants(),
      attempts: new Set<Allocation>(),
    };
    const bundle = { node, resources, devices, ...unused };
    group.placed.set(index, bundle);
    node.bundles++;
    this.count(bundle, 1);
    this.checkNode(bundle);
  }

  /** All of them, unless `indexes` says which. What still runs in a released bundle holds its own part of the node. */
  private releaseBundles(group: string, indexes?: number[]): void {
    const placed = this.groups.get(group)?.placed;
    if (!placed) return;
    for (const index of indexes ?? placed.keys()) {
      const bundle = placed.get(index);
      if (!bundle) continue;
      placed.delete(index);
      bundle.node.bundles--;
      this.count(bundle, -1);
      for (const attempt of bundle.attempts) {
        attempt.bundle = undefined;
        this.count(attempt, 1);
      }
    }
  }

  private count({ node, resources, devices, bundle }: Allocation, sign: 1 | -1): void {
    (bundle ?? node).used.add(resources, sign);
    (bundle?.usedDevices ?? this.usedDevices).add(devices, sign);
  }

  private checkNode({ node, devices }: Allocation): void {
    this.nodes.checkCapacity(node);
    for (const grant of devices) {
      const fault = this.inventory.fault(node.name, grant, this.usedDevices);
      if (fault) this.report(`device ${keyOf(grant)} ${fault}`);
    }
  }
}
