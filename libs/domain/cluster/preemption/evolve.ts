import { type Cluster, existing } from '../cluster.js';
import type { Group, Job, KeptRoom, Preemption } from '../entities.js';
import type { Evolvers } from '../evolver.js';
import { IndexRanges } from '../jobs/index-ranges.js';
import { amountsOf } from '../projects/amounts.js';

/** Its devices count as taken beside the victims' own hold on them, so that nothing else gets them in between. */
function charge(cluster: Cluster, { account }: Job | Group, room: KeptRoom, sign: 1 | -1): void {
  const { kept } = existing(cluster.nodes, room.node);
  cluster.shares.charge(account, 'kept', amountsOf(room.resources, room.devices), sign);
  if (sign > 0) {
    kept.add(room);
    cluster.devices.take(room.devices ?? []);
  } else {
    kept.delete(room);
    cluster.devices.release(room.devices ?? []);
  }
}

export function keepRoom(cluster: Cluster, room: KeptRoom): void {
  const { job, task = 0, group = '', preemption: position, untilMs } = room;
  const owner = job === undefined ? existing(cluster.groups, group) : existing(cluster.jobs, job);
  const preemption = cluster.preemptions.get(position) ?? { position, owner, task, untilMs, rooms: [] };
  cluster.preemptions.set(position, preemption);
  owner.preemptions ??= Object.assign(new Set<Preemption>(), { tasks: new IndexRanges() });
  if (!owner.preemptions.has(preemption)) owner.preemptions.add(preemption).tasks.add(task, task + 1);
  preemption.rooms.push(room);
  charge(cluster, owner, room, 1);
}

/** The first member of a gang that is placed releases the rooms of all. */
export function releaseRooms(cluster: Cluster, position: number): void {
  const preemption = cluster.preemptions.get(position);
  if (!preemption) return;
  const { owner, rooms } = preemption;
  for (const room of rooms) charge(cluster, owner, room, -1);
  cluster.preemptions.delete(position);
  owner.preemptions?.delete(preemption);
  owner.preemptions?.tasks.delete(preemption.task);
  if (owner.preemptions?.size === 0) owner.preemptions = undefined;
}

export function releaseAllRooms(cluster: Cluster, { preemptions }: Job | Group): void {
  for (const { position } of preemptions ?? []) releaseRooms(cluster, position);
}

export const preemptionEvolvers: Evolvers<'preemption'> = {
  'preemption.reserved': (cluster, { data }) => keepRoom(cluster, data),
  'preemption.dropped': (cluster, { data }) => releaseRooms(cluster, data.preemption),
};
