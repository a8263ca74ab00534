import type { Demand } from '#contracts';
import { nothingUsed } from '../../fit/index.js';
import { existing, weightOf, type Cluster } from '../cluster.js';
import { bundleAt, type Group } from '../entities.js';
import { timeOf, type Evolvers } from '../evolver.js';
import { holdBundle, releaseBundle } from '../holdings.js';
import { releaseAllRooms } from '../preemption/evolve.js';

type NewGroup = Pick<
  Group,
  'name' | 'id' | 'project' | 'owner' | 'strategy' | 'priority' | 'position' | 'createdAtMs'
>;

export function addGroup(cluster: Cluster, created: NewGroup, demands: Demand[]): Group {
  const weightBytes = weightOf(demands, demands.length);
  const group: Group = {
    weightBytes,
    account: cluster.shares.open(created.project, created.owner, created.position),
    preemptions: undefined,
    placed: undefined,
    preempted: undefined,
    state: 'PENDING',
    yieldAtMs: undefined,
    bundles: [],
    jobs: new Set(),
    ...created,
  };
  for (const [index, demand] of demands.entries()) {
    const unplaced = { node: undefined, devices: undefined, used: nothingUsed() };
    group.bundles.push({ group, index, demand, attempts: new Set(), ...unplaced });
  }
  cluster.groups.set(group.name, group);
  cluster.backlog.add(group.project, weightBytes);
  return group;
}

function releaseAll(cluster: Cluster, name: string): Group {
  const group = existing(cluster.groups, name);
  for (const bundle of group.bundles) releaseBundle(cluster, bundle);
  return group;
}

function settle(group: Group, state: Group['state']): void {
  group.state = state;
  group.yieldAtMs = undefined;
}

export const groupEvolvers: Evolvers<'group' | 'bundle'> = {
  'group.created'(cluster, event) {
    const { group: name, id, project, owner, strategy, priority, bundles } = event.data;
    const age = { position: event.position, createdAtMs: timeOf(event) };
    addGroup(cluster, { name, id, project, owner, strategy, priority, ...age }, bundles);
  },
  'bundle.placed'(cluster, { data }) {
    releaseAllRooms(cluster, existing(cluster.groups, data.group));
    holdBundle(
      cluster,
      bundleAt(existing(cluster.groups, data.group), data.bundle),
      existing(cluster.nodes, data.node),
      data.devices,
    );
  },
  'group.placed'(cluster, event) {
    const group = existing(cluster.groups, event.data.group);
    settle(group, 'CREATED');
    group.placed = { position: event.position, atMs: timeOf(event), preemption: event.data.preemption };
  },
  'group.rescheduling'(cluster, { data }) {
    const group = existing(cluster.groups, data.group);
    for (const index of data.bundles) releaseBundle(cluster, bundleAt(group, index));
    group.state = 'RESCHEDULING';
    group.yieldAtMs = data.yieldAtMs;
  },
  'group.yielded': (cluster, { data }) => settle(releaseAll(cluster, data.group), 'PENDING'),
  'group.preempted'(cluster, event) {
    const { group: name, rule, causePosition } = event.data;
    const group = releaseAll(cluster, name);
    settle(group, 'PENDING');
    group.preempted = { rule, causePosition, atMs: timeOf(event) };
  },
  'group.removed'(cluster, { data }) {
    const group = releaseAll(cluster, data.group);
    releaseAllRooms(cluster, group);
    cluster.shares.close(group.account);
    cluster.groups.delete(group.name);
    cluster.backlog.add(group.project, -group.weightBytes);
  },
};
