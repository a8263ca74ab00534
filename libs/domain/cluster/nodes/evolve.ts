import { existing, type Cluster } from '../cluster.js';
import type { Evolvers } from '../evolver.js';
import { labelsOf, newNode, nodeSource, type Node } from './node.js';

const REMEMBERED_RETIREMENTS = 1000;

export function indexNode(cluster: Cluster, node: Node): void {
  if (node.life === 'alive' && node.drain?.deadlineAtMs !== undefined) cluster.expiring.add(node);
  else cluster.expiring.delete(node);
  if (node.life === 'retired') cluster.retired.add(node);
}

function change(cluster: Cluster, name: string, changes: Partial<Node>): void {
  indexNode(cluster, Object.assign(existing(cluster.nodes, name), changes));
}

const UNPAUSED = { pause: undefined, withheldBytes: undefined };

export const nodeEvolvers: Evolvers<'node'> = {
  'node.registered'(cluster, { position, data: { node: name, offer, ...registration } }) {
    if (offer) {
      if (!cluster.nodes.has(name))
        cluster.nodes.set(name, newNode({ name, offer, life: 'alive', registration }));
      change(cluster, name, { offer, labels: labelsOf({ name, offer }) });
      cluster.devices.publish(nodeSource(name), offer.slices ?? [], position);
    }
    change(cluster, name, { life: 'alive', registration });
  },
  'node.died': (cluster, { data }) => change(cluster, data.node, { life: 'dead', ...UNPAUSED }),
  'node.draining': (cluster, { position, data: { node, ...drain } }) =>
    change(cluster, node, { drain: { ...drain, position } }),
  'node.undrained': (cluster, { data }) => change(cluster, data.node, { drain: undefined }),
  'node.paused': (cluster, { data: { node, ...pause } }) => change(cluster, node, { pause }),
  'node.resumed': (cluster, { data }) =>
    change(cluster, data.node, { pause: undefined, withheldBytes: data.withheldBytes }),
  'node.retired'(cluster, { position, data }) {
    change(cluster, data.node, { life: 'retired', drain: undefined, ...UNPAUSED });
    cluster.devices.publish(nodeSource(data.node), [], position);
    const [oldest] = cluster.retired;
    if (!oldest || cluster.retired.size <= REMEMBERED_RETIREMENTS) return;
    cluster.retired.delete(oldest);
    cluster.nodes.delete(oldest.name);
  },
};
