// Whether a job could be placed if nothing else ran. gcs asks before it makes a task wait for something.
import type { Demand } from '#contracts';
import type { DeviceState } from '../../devices/index.js';
import {
  BundleTransaction,
  type DeviceChooser,
  failedFilter,
  type NodeInfo,
  nodeList,
  NodeTransaction,
  type PendingDemand,
  placeAll,
  rollBack,
  type Transaction,
} from '../../fit/index.js';
import type { Cluster } from '../cluster.js';
import type { Context } from '../decision.js';
import type { Job, Node } from '../entities.js';
import { bundleInfoOf, emptyNodeInfoOf, nodeInfoOfReservation } from '../node-info.js';
import { bundlesOf, requestOf } from '../queue/pending.js';

/** A worker would decline for ever what is above the memory that it can have free. */
export function limitedTo(usableBytes: number | undefined, node: NodeInfo): NodeInfo {
  const memoryBytes = Math.min(node.free.memoryBytes, usableBytes ?? Infinity);
  return { ...node, free: { ...node.free, memoryBytes }, reportedBytes: usableBytes };
}

export function emptied(unused: DeviceState, node: Node): NodeInfo {
  return limitedTo(node.offer.usableBytes, emptyNodeInfoOf(unused, node));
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
  return () => new BundleTransaction(bundles, nodes, { devices });
}

function onEmptyNodes(
  nodes: Iterable<NodeInfo>,
  least: Demand,
  devices: DeviceChooser | undefined,
): () => Transaction {
  const source = nodeList(suiting(nodes, least));
  return () => new NodeTransaction(source, [least], { purpose: 'task', devices });
}

/**
 * Tells whether a task of the job, or all of its gang, fits with a demand of at least `least`: in its group's
 * bundles, or else on `nodes`, of which no more are read than it takes.
 */
export function placerOnEmpty(
  { cluster, unusedDevices }: Context,
  job: Job,
  least: PendingDemand,
  nodes: Iterable<NodeInfo>,
): (demand: PendingDemand) => boolean {
  const devices = least.claims && unusedDevices(cluster);
  const begin =
    job.spec.group === undefined
      ? onEmptyNodes(nodes, least, devices)
      : inEmptyBundles(cluster, job, devices);
  return (demand) => {
    const transaction = begin();
    const placed = placeAll(transaction, requestOf(job, demand));
    rollBack(transaction);
    return typeof placed !== 'string';
  };
}
