import { existing, type Cluster } from '../cluster.js';
import { timeOf, type Evolvers } from '../evolver.js';
import { holdBundle, releaseBundle } from '../holdings.js';
import { bundleAt, newGroup, type Group } from './group.js';

export function addGroup(cluster: Cluster, group: Group): void {
  cluster.groups.set(group.name, group);
  cluster.backlog.add(group.project, group.weightBytes);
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
    addGroup(
      cluster,
      newGroup(
        { name, id, project, owner, strategy, priority, ...age, state: 'PENDING', yieldAtMs: undefined },
        bundles,
      ),
    );
  },
  'bundle.placed'(cluster, { data }) {
    holdBundle(
      cluster,
      bundleAt(existing(cluster.groups, data.group), data.bundle),
      existing(cluster.nodes, data.node),
      data.devices,
    );
  },
  'group.placed': (cluster, { data }) => settle(existing(cluster.groups, data.group), 'CREATED'),
  'group.rescheduling'(cluster, { data }) {
    const group = existing(cluster.groups, data.group);
    for (const index of data.bundles) releaseBundle(cluster, bundleAt(group, index));
    group.state = 'RESCHEDULING';
    group.yieldAtMs = data.yieldAtMs;
  },
  'group.yielded': (cluster, { data }) => settle(releaseAll(cluster, data.group), 'PENDING'),
  'group.removed'(cluster, { data }) {
    const group = releaseAll(cluster, data.group);
    cluster.groups.delete(group.name);
    cluster.backlog.add(group.project, -group.weightBytes);
  },
};
