import type { NodeDetail } from '#contracts';
import {
  drainNode,
  isEmpty,
  nodeNamed,
  retireNode,
  summarizeAttempt,
  summarizeNode,
  undrainNode,
  type Cluster,
  type Node,
} from '#domain/cluster';
import { sees, type Caller } from '../access/caller.js';
import type { Handlers } from '../call.js';
import { byName, first, pageOf } from './paging.js';

const LISTED_HOLDERS = 500;

function describeNode(caller: Caller, cluster: Cluster, node: Node): NodeDetail {
  const holders = first(node.attempts, LISTED_HOLDERS, ({ job }) => sees(caller, job)).map(summarizeAttempt);
  const bundles = first(node.bundles, LISTED_HOLDERS, ({ group }) => sees(caller, group));
  return {
    ...summarizeNode(cluster, node),
    holders,
    reservations: bundles.map(({ group, index, devices }) => ({ group: group.name, bundle: index, devices })),
  };
}

export const nodeHandlers: Handlers<
  'node.drain' | 'node.undrain' | 'node.retire' | 'node.get' | 'node.list'
> = {
  async 'node.drain'(command, call) {
    await call.decide((context) => drainNode(context, command));
    return {};
  },

  async 'node.undrain'({ node, reason }, call) {
    await call.decide((context) => undrainNode(context, node, reason));
    return {};
  },

  async 'node.retire'({ node }, call) {
    await call.decide((context) => retireNode(context, node));
    return {};
  },

  'node.get'({ node: name, waitMs }, call) {
    const isSettled = ({ nodes }: Cluster): boolean => {
      const node = nodes.get(name);
      return !node?.drain || isEmpty(node);
    };
    return call.readWhen(`node ${name}`, waitMs, isSettled, (cluster) =>
      describeNode(call.caller, cluster, nodeNamed(cluster, name)),
    );
  },

  async 'node.list'({ draining, after, limit }, call) {
    const isListed = (node: Node): boolean =>
      draining === undefined || draining === (node.drain !== undefined);
    const found = await call.read((cluster) =>
      byName(cluster.nodes, after, limit + 1, isListed).map((node) => summarizeNode(cluster, node)),
    );
    const { items, next } = pageOf(found, limit, ({ name }) => name);
    return { nodes: items, next };
  },
};
