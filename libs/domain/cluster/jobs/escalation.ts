// How much memory a task gets after a kill for memory. More than any node could give would make it wait for ever.
import { NODE_TYPE_LABEL, type Demand } from '#contracts';
import type { DeviceState } from '../../devices/index.js';
import {
  BundleTransaction,
  type DeviceChooser,
  failedFilter,
  type NodeInfo,
  nodeList,
  NodeTransaction,
  placeAll,
  rollBack,
  type Transaction,
} from '../../fit/index.js';
import type { Cluster } from '../cluster.js';
import type { Context } from '../decision.js';
import type { Job, Node } from '../entities.js';
import { bundleInfoOf, emptyNodeInfoOf, nodeInfoOfReservation, nodeInfoOfType } from '../node-info.js';
import { bundlesOf, requestOf } from '../queue/pending.js';

/** The first reservation of a task that had none. */
const FIRST_RUNG_BYTES = 128 * 2 ** 20;

/** The next rung of the ladder, or else double. Rungs under the peak are skipped. */
function nextRung(ladderBytes: readonly number[], reservedBytes: number, peakBytes: number): number {
  let next = reservedBytes;
  do next = ladderBytes.find((rung) => rung > next) ?? (next * 2 || FIRST_RUNG_BYTES);
  while (next < peakBytes);
  return next;
}

/** A worker would decline for ever what is above the memory that it can have free. */
function limitedTo(usableBytes: number | undefined, node: NodeInfo): NodeInfo {
  const memoryBytes = Math.min(node.free.memoryBytes, usableBytes ?? Infinity);
  return { ...node, free: { ...node.free, memoryBytes }, reportedBytes: usableBytes };
}

function emptied(unused: DeviceState, node: Node): NodeInfo {
  return limitedTo(node.offer.usableBytes, emptyNodeInfoOf(unused, node));
}

/** The living nodes as if empty, and then as many more as the node types allow and the job could use. */
function* possibleNodes(cluster: Cluster, members: number, leastBytes: number): Generator<NodeInfo> {
  const unused = cluster.devices.unused();
  const byType = new Map<string | undefined, { living: number; usableBytes: number | undefined }>();
  for (const node of cluster.nodes.values()) {
    if (node.life !== 'alive') continue;
    const type = node.labels[NODE_TYPE_LABEL];
    byType.set(type, { living: (byType.get(type)?.living ?? 0) + 1, usableBytes: node.offer.usableBytes });
    if (node.offer.resources.memoryBytes >= leastBytes) yield emptied(unused, node);
  }
  for (const type of cluster.nodeTypes.values()) {
    const { living = 0, usableBytes } = byType.get(type.name) ?? {};
    for (let copy = 0; copy < Math.min(members, type.max - living); copy++)
      yield limitedTo(usableBytes, nodeInfoOfType(type, `${type.name}/${copy}`));
  }
}

function* suiting(nodes: Iterable<NodeInfo>, demand: Demand): Generator<NodeInfo> {
  for (const node of nodes) if (!failedFilter(node, demand, 'task')) yield node;
}

function inEmptyBundles(cluster: Cluster, job: Job, devices: DeviceChooser | undefined): () => Transaction {
  const unused = cluster.devices.unused();
  const nodes = new Map<string, NodeInfo>();
  const bundles = bundlesOf(cluster, job).map((bundle) => {
    const node = bundle.node
      ? emptied(unused, bundle.node)
      : nodeInfoOfReservation(bundle.demand, `/${bundle.index}`);
    nodes.set(node.name, node);
    if (bundle.node) return bundleInfoOf(bundle, node, { ignoreUse: true });
    return { index: bundle.index, node: node.name, left: { free: node.free, gpus: node.gpus } };
  });
  return () => new BundleTransaction(bundles, nodes, devices);
}

function onEmptyNodes(
  cluster: Cluster,
  job: Job,
  least: Demand,
  devices: DeviceChooser | undefined,
): () => Transaction {
  const members = job.spec.gang ? job.spec.tasks : 1;
  const source = nodeList(suiting(possibleNodes(cluster, members, least.memoryBytes), least));
  return () => new NodeTransaction(source, [least], { purpose: 'task', devices });
}

/**
 * The reservation to try next: the next rung, or the most below it with which the task, or all of its gang,
 * could still be placed if nothing else ran. Undefined when that is no more than it had.
 */
export function escalate(context: Context, job: Job, task: number, peakBytes: number): number | undefined {
  const { cluster } = context;
  const demand = job.tasks.demandOf(task);
  const rungBytes = nextRung(cluster.rules.memoryLadderBytes, demand.memoryBytes, peakBytes);
  let [low, high] = [demand.memoryBytes + 1, Math.min(rungBytes, job.spec.maxMemoryBytes ?? Infinity)];
  if (low > high) return undefined;

  const devices = demand.claims && context.unusedDevices(cluster);
  const begin =
    job.spec.group === undefined
      ? onEmptyNodes(cluster, job, { ...demand, memoryBytes: low }, devices)
      : inEmptyBundles(cluster, job, devices);
  const fits = (memoryBytes: number): boolean => {
    const transaction = begin();
    const placed = placeAll(transaction, requestOf(job, { ...demand, memoryBytes }));
    rollBack(transaction);
    return typeof placed !== 'string';
  };
  if (fits(high)) return high;
  if (!fits(low)) return undefined;
  while (high - low > 1) {
    const middle = Math.floor((low + high) / 2);
    if (fits(middle)) low = middle;
    else high = middle;
  }
  return low;
}
