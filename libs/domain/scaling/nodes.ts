import { isEmpty, nodeStateOf, type Cluster } from '../cluster/index.js';
import { isBooting, type Instance } from './fleet.js';
import type { NodeFacts } from './lifecycle.js';

export function nodeFactsOf(cluster: Cluster, { id }: Instance): NodeFacts | undefined {
  const node = cluster.nodes.get(id);
  return node && { state: nodeStateOf(node), drain: node.drain, holdsWork: !isEmpty(node) };
}

/** Expected to join, and not in the ledger yet. */
export function isComing(cluster: Cluster, instance: Instance): boolean {
  return isBooting(instance) && !cluster.nodes.has(instance.id);
}

/** Whether it counts towards its type's minimum: it takes work, or soon will. */
export function isServing(cluster: Cluster, instance: Instance): boolean {
  const node = cluster.nodes.get(instance.id);
  if (!node) return isBooting(instance);
  return nodeStateOf(node) === 'ALIVE' && !instance.drain;
}

/** Its provider is about to take it back. It does not count towards the maximum, so that it can be replaced at once. */
export function isPreempted(cluster: Cluster, { id, drain }: Instance): boolean {
  return drain?.cause === 'notice' || cluster.nodes.get(id)?.drain?.reason === 'preemption';
}
