import { didYouMean } from '#contracts';
import type { Cluster } from '../cluster.js';
import { reject } from '../decision.js';
import type { Node } from './node.js';

export function nodeNamed({ nodes }: Cluster, name: string): Node {
  return (
    nodes.get(name) ?? reject('unknown-node', `no node is named ${name}${didYouMean(name, nodes.keys())}`)
  );
}

/** The living node that belongs to this connection. What any other connection says is stale. */
export function nodeOn({ nodes }: Cluster, from: { node: string; connection: string }): Node | undefined {
  const node = nodes.get(from.node);
  return node?.life === 'alive' && node.registration.connection === from.connection ? node : undefined;
}
