import { LIMITS, type NodeDetail } from '#contracts';
import {
  awaitsRecall,
  type Cluster,
  describeNode,
  drainNode,
  isEmpty,
  type Node,
  nodeNamed,
  retireNode,
  summarizeNode,
  undrainNode,
} from '#domain/cluster';
import { sees, type Caller } from '../access/caller.js';
import type { Handlers } from '../call.js';
import { byName, fitPage, pageOf } from '../paging.js';

/** Nothing that was queued ahead starts after a drain's reply. A worker that does not answer has given it up by then. */
const RECALL_WAIT_MS = 2 * LIMITS.queuedAheadMs;

function describeFor(caller: Caller, cluster: Cluster, node: Node): NodeDetail {
  return describeNode(cluster, node, (holder) => sees(caller, holder));
}

/** A dead node counts if its worker would come back to the drain. */
function isDraining({ drain, life }: Node): boolean {
  return drain !== undefined && (life === 'alive' || drain.reason !== 'shutdown');
}

export const nodeHandlers: Handlers<
  'node.drain' | 'node.undrain' | 'node.retire' | 'node.get' | 'node.describe' | 'node.list'
> = {
  async 'node.drain'(command, call) {
    const isRecalled = ({ nodes }: Cluster): boolean => {
      const node = nodes.get(command.node);
      return !node || !awaitsRecall(node);
    };
    await call.decide((context) => drainNode(context, command));
    if (isRecalled(call.term.cluster)) return {};
    const { position } = call;
    await call.readWhen(`node ${command.node}`, RECALL_WAIT_MS, isRecalled, () => undefined);
    // The reply stands for the drain, which may have been lifted since.
    call.position = position;
    return {};
  },

  async 'node.undrain'({ node, reason }, call) {
    await call.decide((context) => undrainNode(context, node, reason));
    return {};
  },

  async 'node.retire'({ node, ifEmpty }, call) {
    await call.decide((context) => retireNode(context, node, ifEmpty));
    return {};
  },

  'node.get'({ node: name, waitMs }, call) {
    const isSettled = ({ nodes }: Cluster): boolean => {
      const node = nodes.get(name);
      return !node?.drain || isEmpty(node);
    };
    return call.readWhen(
      `node ${name}`,
      waitMs,
      isSettled,
      (cluster) => describeFor(call.caller, cluster, nodeNamed(cluster, name)),
      { nodes: [name] },
    );
  },

  'node.describe': ({ nodes: names }, call) =>
    call.readAt({ nodes: names }, (cluster) => {
      const nodes = names.flatMap((name) => cluster.nodes.get(name) ?? []);
      return { nodes: fitPage(nodes.map((node) => describeFor(call.caller, cluster, node))) };
    }),

  async 'node.list'({ draining, after, limit }, call) {
    const isListed = (node: Node): boolean => draining === undefined || draining === isDraining(node);
    const found = await call.read((cluster) =>
      byName(cluster.nodes, after, limit + 1, isListed).map((node) =>
        summarizeNode(cluster, node, (holder) => sees(call.caller, holder)),
      ),
    );
    const { items, next } = pageOf(found, limit, ({ name }) => name);
    return { nodes: items, next };
  },
};
