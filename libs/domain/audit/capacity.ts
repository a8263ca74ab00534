import type { DeviceGrant, EventData, LedgerEvent, Resources } from '#contracts';
import { type AccountCheck, amountIn, type Amounts, amountsOf, type AuditedAccount } from './accounts.js';
import { Check } from './check.js';
import { DeviceInventory, LiveGrants, keyOf } from './devices.js';
import { ResourceUse, type AuditedNode, type NodeCheck } from './nodes.js';
import type { Victim, Work } from './preemption-rules.js';
import type { TaskCheck } from './tasks.js';

/** What an attempt or a bundle holds, or what is kept for one. */
export interface Allocation {
  node: AuditedNode;
  project: string;
  account: AuditedAccount;
  resources: Resources;
  devices: readonly DeviceGrant[];
  amounts: Amounts;
}

export interface PlacedAttempt extends Allocation {
  id: string;
  task: number;
  placement: Victim['placed'];
  /** For an attempt that runs inside one. */
  bundle: Bundle | undefined;
  isReleased?: boolean;
  isQueuedAhead?: boolean;
  /** It was preempted. */
  isLeaving?: boolean;
}

interface Bundle extends Allocation {
  used: ResourceUse;
  usedDevices: LiveGrants;
  attempts: Set<PlacedAttempt>;
}

export interface AuditedGroup extends Pick<EventData<'group.created'>, 'project' | 'owner' | 'priority'> {
  position: number;
  demands: Resources[];
  placed: Map<number, Bundle>;
  /** The latest. */
  placement?: Victim['placed'];
  /** While its bundles are being placed where a preemption made room. */
  takesKeptRoom?: boolean;
}

function allocationOf(
  node: AuditedNode,
  project: string,
  account: AuditedAccount,
  resources: Resources,
  devices: readonly DeviceGrant[] = [],
): Allocation {
  return { node, project, account, resources, devices, amounts: amountsOf(resources, devices) };
}

/**
 * No node, bundle, device or counter is given more than it has, and no project or owner more than its limit. What is
 * kept for a preemption is given to nothing else, and an exclusive node to one project at a time.
 */
export class CapacityCheck extends Check {
  readonly attempts = new Map<string, PlacedAttempt>();
  readonly groups = new Map<string, AuditedGroup>();
  private readonly inventory = new DeviceInventory();
  private readonly usedDevices = new LiveGrants();
  private readonly keptDevices = new LiveGrants();
  private readonly leavingDevices = new WeakSet<DeviceGrant>();

  constructor(
    report: (message: string) => void,
    private readonly nodes: NodeCheck,
    private readonly accounts: AccountCheck,
    private readonly tasks: TaskCheck,
  ) {
    super(report);
  }

  see(event: LedgerEvent): void {
    this.inventory.see(event);
    const { type, data, position, time } = event;
    if (type === 'attempt.placed') this.placeAttempt(data, position, Date.parse(time));
    else if (type === 'attempt.released') this.releaseAttempt(data);
    else if (type === 'attempt.ended') this.endAttempt(data);
    else if (type === 'group.created') {
      const { project, owner, priority, bundles: demands } = data;
      this.groups.set(data.group, { project, owner, priority, position, demands, placed: new Map() });
    } else if (type === 'bundle.placed') this.placeBundle(data);
    else if (type === 'group.placed') {
      const group = this.groups.get(data.group);
      if (group)
        group.placement = { position, atMs: Date.parse(time), guarantee: data.preemption?.guarantee };
    } else if (type === 'group.rescheduling') this.releaseBundles(data.group, data.bundles);
    else if (type === 'group.yielded' || type === 'group.preempted' || type === 'group.removed')
      this.releaseBundles(data.group);
    if (type === 'group.removed') this.groups.delete(data.group);
  }

  keep(reserved: EventData<'preemption.reserved'>, { name, project, account }: Work): Allocation | undefined {
    const node = this.nodes.target(reserved.node, `the room for ${name}`);
    const room = node && allocationOf(node, project, account, reserved.resources, reserved.devices);
    if (room) this.countKept(room, 1);
    return room;
  }

  giveUp(room: Allocation): void {
    this.countKept(room, -1);
  }

  expectToLeave(attempt: PlacedAttempt): void {
    attempt.isLeaving = true;
    this.countComing(attempt, -1);
    for (const grant of attempt.devices) this.leavingDevices.add(grant);
  }

  /** What of the kinds that the allocation uses will be short, once the victims are gone and the kept room is taken. */
  shortageBeside({ node, project, resources, devices }: Allocation): string | undefined {
    if (node.isTakenFrom(project, 'comingTenants'))
      return `node ${node.name} would hold two projects at once`;
    const excess = node.rooms > 0 && node.willUse.excess(node.offer.resources, resources);
    if (excess) return `node ${node.name} would be given ${excess}`;
    const on = (key: string): DeviceGrant[] =>
      [...this.usedDevices.on(key), ...this.keptDevices.on(key)].filter((it) => !this.leavingDevices.has(it));
    for (const grant of this.keptDevices.isEmpty ? [] : devices) {
      const fault = this.inventory.fault(node.name, grant, { on });
      if (fault) return `device ${keyOf(grant)} ${fault}`;
    }
    return undefined;
  }

  private placeAttempt(placed: EventData<'attempt.placed'>, position: number, atMs: number): void {
    const { attempt: id, task, resources, devices = [], group, bundle: index, backfilled } = placed;
    const node = this.nodes.target(placed.node, `attempt ${id}`);
    const job = this.tasks.jobs.get(placed.job);
    if (!node || !job) return;
    const bundle = group === undefined ? undefined : this.groups.get(group)?.placed.get(index ?? -1);
    if (group !== undefined && bundle?.node !== node)
      return this.report(
        `attempt ${id} is placed in bundle ${index} of ${group}, which is not on ${node.name}`,
      );
    const placement = { position, atMs, backfilled, guarantee: placed.preemption?.guarantee };
    const allocation = allocationOf(
      node,
      job.project,
      this.accounts.ofOwner(job.project, job.owner),
      resources,
      devices,
    );
    const attempt: PlacedAttempt = Object.assign(allocation, { id, task, placement, bundle });
    this.attempts.set(id, attempt);
    node.attempts++;
    if (placed.queuedAhead) return this.setQueued(attempt, true);
    this.count(attempt, 1);
    this.checkAlone(`attempt ${id}`, attempt);
    if (!bundle) return this.checkPlaced(`attempt ${id}`, attempt, !!placed.preemption);
    bundle.attempts.add(attempt);
    const excess = bundle.used.excess(bundle.resources) ?? bundle.usedDevices.excess(bundle.devices, devices);
    if (excess) this.report(`bundle ${index} of ${group} is given ${excess}`);
  }

  private releaseAttempt({ attempt: id, successor }: EventData<'attempt.released'>): void {
    const attempt = this.attempts.get(id);
    if (!attempt || attempt.isReleased) return;
    attempt.isReleased = true;
    attempt.node.released++;
    this.free(attempt, successor);
  }

  private endAttempt({ attempt: id, successor }: EventData<'attempt.ended'>): void {
    const attempt = this.attempts.get(id);
    if (!attempt) return;
    this.attempts.delete(id);
    attempt.node.attempts--;
    if (attempt.isReleased) attempt.node.released--;
    else this.free(attempt, successor);
  }

  private setQueued(attempt: PlacedAttempt, isQueued: boolean): void {
    attempt.isQueuedAhead = isQueued;
    attempt.node.queuedAhead += isQueued ? 1 : -1;
  }

  private free(attempt: PlacedAttempt, successor: string | undefined): void {
    if (attempt.isQueuedAhead) return this.setQueued(attempt, false);
    const next = successor === undefined ? undefined : this.attempts.get(successor);
    if (next?.isQueuedAhead) {
      this.setQueued(next, false);
      this.count(next, 1);
    }
    attempt.bundle?.attempts.delete(attempt);
    this.count(attempt, -1);
    if (attempt.isLeaving) this.countComing(attempt, 1);
  }

  private placeBundle({ bundle: index, devices, ...placed }: EventData<'bundle.placed'>): void {
    const name = `bundle ${index} of ${placed.group}`;
    const group = this.groups.get(placed.group);
    const resources = group?.demands[index];
    if (!group || !resources || group.placed.has(index))
      return this.report(`${name} is placed, but does not wait`);
    const node = this.nodes.target(placed.node, name);
    if (!node) return;
    if (node.maintenanceAtMs !== undefined)
      this.report(`${name} is placed on node ${node.name}, which is due for maintenance`);
    const bundle = {
      ...allocationOf(
        node,
        group.project,
        this.accounts.ofOwner(group.project, group.owner),
        resources,
        devices,
      ),
      used: new ResourceUse(),
      usedDevices: new LiveGrants(),
      attempts: new Set<PlacedAttempt>(),
    };
    group.placed.set(index, bundle);
    node.bundles++;
    this.count(bundle, 1);
    this.checkAlone(name, bundle);
    this.checkPlaced(name, bundle, !!group.takesKeptRoom);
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

  private count(allocation: Allocation & { bundle?: Bundle }, sign: 1 | -1): void {
    const { node, project, account, resources, devices, amounts, bundle } = allocation;
    (bundle ?? node).used.add(resources, sign);
    (bundle?.usedDevices ?? this.usedDevices).add(devices, sign);
    if (bundle) return;
    node.willUse.add(resources, sign);
    node.tenants.add(project, sign);
    node.comingTenants.add(project, sign);
    account.charge('held', amounts, sign);
  }

  private countComing({ node, project, account, resources, amounts }: Allocation, sign: 1 | -1): void {
    node.willUse.add(resources, sign);
    node.comingTenants.add(project, sign);
    account.charge('coming', amounts, sign);
  }

  private countKept(room: Allocation, sign: 1 | -1): void {
    this.countComing(room, sign);
    this.keptDevices.add(room.devices, sign);
    room.node.rooms += sign;
  }

  private checkAlone(name: string, { node, project }: Allocation): void {
    if (node.isTakenFrom(project, 'tenants'))
      this.report(
        `${name} is placed beside another project on node ${node.name}, which cannot keep them apart`,
      );
  }

  /** Work that takes its own kept room makes no room scarcer, even where a node or a limit has shrunk since. */
  private checkPlaced(name: string, allocation: Allocation, takesKeptRoom: boolean): void {
    const { node, account, devices, amounts } = allocation;
    this.nodes.checkCapacity(node);
    for (const grant of devices) {
      const fault = this.inventory.fault(node.name, grant, this.usedDevices);
      if (fault) this.report(`device ${keyOf(grant)} ${fault}`);
    }
    const excess = account.excess(amounts, ({ held }, resource) => amountIn(held, resource));
    if (excess) return this.report(`${name} takes ${excess}`);
    if (takesKeptRoom) return;
    const coming = account.excess(amounts, (above, resource) => above.willHold(resource));
    const shortage = this.shortageBeside(allocation) ?? (coming && `that takes ${coming}`);
    if (shortage) this.report(`${name} is given what is kept for other work: ${shortage}`);
  }
}
