/**
 * The outline of the cluster is what its map and its lists need: each node's use, the jobs that run, the groups, and how
 * many tasks wait. It is small enough to be stored with every change, and so can be had at any position without a replay.
 * The changes are read off the real state as it evolves, so there is no second account of who holds what.
 */
import type { LedgerEvent, Load } from '#contracts';
import { sliceSource, type Cluster } from '../cluster.js';
import { isJob, type Group, type Job } from '../entities.js';
import { sumLoad, useOf, type NodeUse } from '../overview.js';

/** Without a value, the node or group is gone, and the job does not run. That of a group is its position. */
export type OutlineChange =
  | ['node', name: string, use?: NodeUse]
  | ['job', id: string, runs?: 1]
  | ['group', name: string, position?: number]
  | ['waiting', moreTasks: number];

export class Outline {
  readonly nodes = new Map<string, NodeUse>();
  readonly runningJobs = new Set<string>();
  /** Their positions, oldest first. */
  readonly groups = new Map<string, number>();
  private waitingTasks = 0;

  get load(): Load {
    return sumLoad(this.nodes.values(), this.waitingTasks);
  }

  /** Says whether that changed anything. Most events that name a node leave its use as it is. */
  apply(change: OutlineChange): boolean {
    if (change[0] === 'node') {
      const [, name, use] = change;
      if (!use) return this.nodes.delete(name);
      if (this.nodes.get(name)?.every((value, at) => value === use[at])) return false;
      this.nodes.set(name, use);
    } else if (change[0] === 'waiting') this.waitingTasks += change[1];
    else if (!change[2]) (change[0] === 'job' ? this.runningJobs : this.groups).delete(change[1]);
    else if (change[0] === 'job') this.runningJobs.add(change[1]);
    else this.groups.set(change[1], change[2]);
    return true;
  }

  /** What turns an empty outline into this one. */
  *changes(): Generator<OutlineChange> {
    for (const entry of this.nodes) yield ['node', ...entry];
    for (const id of this.runningJobs) yield ['job', id, 1];
    for (const entry of this.groups) yield ['group', ...entry];
    yield ['waiting', this.waitingTasks];
  }
}

const RELEASES_BUNDLES = /^group\.(rescheduling|yielded|preempted|removed)$/;
const RELEASES_ROOMS = /^(job\.ended|bundle\.placed|group\.removed)$/;

/** Beside the one that it names. Devices that several nodes reach are counted anew at each node's next event. */
function* otherNodesOf(
  cluster: Cluster,
  event: LedgerEvent,
  work: Job | Group | undefined,
): Generator<string | undefined> {
  const { type } = event;
  const roomsOf = (position = 0): string[] =>
    cluster.preemptions.get(position)?.rooms.map(({ node }) => node) ?? [];
  const nodesOfSlice = (name: string): (string | undefined)[] =>
    cluster.devices.source(sliceSource(name))?.slices.map(({ spec }) => spec.nodeName) ?? [];
  if (type === 'attempt.placed') yield* roomsOf(event.data.preemption?.position);
  if (type === 'preemption.dropped') yield* roomsOf(event.data.preemption);
  if (work?.preemptions && RELEASES_ROOMS.test(type))
    for (const { position } of work.preemptions) yield* roomsOf(position);
  if (work && !isJob(work) && RELEASES_BUNDLES.test(type))
    for (const { node } of work.bundles) yield node?.name;
  if (type === 'slice.applied')
    yield* [event.data.object.spec.nodeName, ...nodesOfSlice(event.data.object.metadata.name)];
  if (type === 'object.deleted') yield* nodesOfSlice(event.data.name);
  // The node that was retired first may now be forgotten.
  if (type === 'node.retired') yield cluster.retired.values().next().value?.name;
}

/** Call it before the state evolves by the event, and call what it gives afterwards. */
export function watchOutline(cluster: Cluster, event: LedgerEvent): () => OutlineChange[] {
  const { job: id, node, group: name } = event.data as { job?: string; node?: string; group?: string };
  const job = id === undefined ? undefined : cluster.jobs.get(id);
  const group = name === undefined ? undefined : cluster.groups.get(name);
  const nodes = new Set([node, ...otherNodesOf(cluster, event, job ?? group)]);
  const [waited, ran] = [job?.tasks.waitingCount ?? 0, !!job?.attempts.size];
  return () => {
    const changes: OutlineChange[] = [];
    for (const touched of nodes) {
      if (touched === undefined) continue;
      const now = cluster.nodes.get(touched);
      changes.push(now ? ['node', touched, useOf(cluster, now)] : ['node', touched]);
    }
    if (id !== undefined) {
      const now = cluster.jobs.get(id);
      const moreTasks = (now?.tasks.waitingCount ?? 0) - waited;
      if (moreTasks !== 0) changes.push(['waiting', moreTasks]);
      if (ran !== !!now?.attempts.size) changes.push(ran ? ['job', id] : ['job', id, 1]);
    }
    if (event.type === 'group.created') changes.push(['group', event.data.group, event.position]);
    if (event.type === 'group.removed') changes.push(['group', event.data.group]);
    return changes;
  };
}
