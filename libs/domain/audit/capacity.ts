import type { DeviceGrant, EventData, LedgerEvent, Resources } from '#contracts';
import type { Check, Complain } from './check.js';
import { beyondBundle, DeviceTally, keyOf } from './device-tally.js';
import { Nodes, type AuditedNode } from './nodes.js';
import { Slices } from './slices.js';
import { Tally } from './tally.js';

interface Holding {
  node: AuditedNode;
  resources: Resources;
  devices: readonly DeviceGrant[];
}

interface HeldBundle extends Holding {
  given: Tally;
  givenDevices: DeviceTally;
  attempts: Set<HeldAttempt>;
}

interface HeldAttempt extends Holding {
  bundle: HeldBundle | undefined;
}

/** No node, bundle, device or counter is given more than it has, and no closed node is given anything. */
export class CapacityCheck implements Check {
  readonly nodes = new Nodes();
  private readonly slices = new Slices();
  private readonly devices = new DeviceTally();
  private readonly attempts = new Map<string, HeldAttempt>();
  private readonly groups = new Map<string, { demands: Resources[]; held: Map<number, HeldBundle> }>();

  see(event: LedgerEvent, complain: Complain): void {
    this.nodes.see(event, complain);
    this.slices.see(event);
    const { type, data } = event;
    if (type === 'attempt.placed') this.placeAttempt(data, complain);
    else if (type === 'attempt.ended') this.endAttempt(data.attempt);
    else if (type === 'group.created')
      this.groups.set(data.group, { demands: data.bundles, held: new Map() });
    else if (type === 'bundle.placed') this.placeBundle(data, complain);
    else if (type === 'group.rescheduling') this.release(data.group, data.bundles);
    else if (type === 'group.yielded' || type === 'group.removed') this.release(data.group);
    if (type === 'group.removed') this.groups.delete(data.group);
  }

  private placeAttempt(
    { attempt: id, node: name, resources, devices = [], group, bundle: index }: EventData<'attempt.placed'>,
    complain: Complain,
  ): void {
    const node = this.nodes.receiving(name, `attempt ${id}`, complain);
    if (!node) return;
    const bundle = group === undefined ? undefined : this.groups.get(group)?.held.get(index ?? -1);
    if (group !== undefined && bundle?.node !== node)
      return complain(`attempt ${id} is placed in bundle ${index} of ${group}, which is not on ${name}`);
    const attempt = { node, resources, devices, bundle };
    this.attempts.set(id, attempt);
    node.attempts++;
    this.charge(attempt, bundle, 1);
    if (!bundle) return this.judge(attempt, complain);
    bundle.attempts.add(attempt);
    const device = beyondBundle(bundle.devices, bundle.givenDevices, devices);
    const excess =
      bundle.given.excess(bundle.resources) ?? (device && `more of device ${keyOf(device)} than it holds`);
    if (excess) complain(`bundle ${index} of ${group} is given ${excess}`);
  }

  private endAttempt(id: string): void {
    const attempt = this.attempts.get(id);
    if (!attempt) return;
    this.attempts.delete(id);
    attempt.node.attempts--;
    attempt.bundle?.attempts.delete(attempt);
    this.charge(attempt, attempt.bundle, -1);
  }

  private placeBundle(
    { group: name, bundle: index, node: on, devices = [] }: EventData<'bundle.placed'>,
    complain: Complain,
  ): void {
    const group = this.groups.get(name);
    const resources = group?.demands[index];
    if (!group || !resources || group.held.has(index))
      return complain(`bundle ${index} of ${name} is placed, but does not wait`);
    const node = this.nodes.receiving(on, `bundle ${index} of ${name}`, complain);
    if (!node) return;
    const bundle = {
      node,
      resources,
      devices,
      given: new Tally(),
      givenDevices: new DeviceTally(),
      attempts: new Set<HeldAttempt>(),
    };
    group.held.set(index, bundle);
    node.bundles++;
    this.charge(bundle, undefined, 1);
    this.judge(bundle, complain);
  }

  /** What still runs in a released bundle holds its own part of the node. */
  private release(name: string, only?: number[]): void {
    const held = this.groups.get(name)?.held;
    for (const index of only ?? held?.keys() ?? []) {
      const bundle = held?.get(index);
      if (!bundle) continue;
      held?.delete(index);
      bundle.node.bundles--;
      this.charge(bundle, undefined, -1);
      for (const attempt of bundle.attempts) this.charge(attempt, (attempt.bundle = undefined), 1);
    }
  }

  private charge({ node, resources, devices }: Holding, bundle: HeldBundle | undefined, sign: 1 | -1): void {
    (bundle ?? node).given.add(resources, sign);
    (bundle?.givenDevices ?? this.devices).add(devices, sign);
  }

  private judge({ node, devices }: Holding, complain: Complain): void {
    const excess = node.given.excess(node.offer.resources);
    if (excess) complain(`node ${node.name} is given ${excess}`);
    for (const grant of devices) {
      const fault = this.slices.fault(node.name, grant, this.devices);
      if (fault) complain(`device ${keyOf(grant)} ${fault}`);
    }
  }
}
