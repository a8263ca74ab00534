// The present nodes as they would be once work has ended, for holds and for `why`.
import type { DeviceGrant, Resources } from '#contracts';
import {
  type Bundle,
  type Cluster,
  emptyNodeInfoOf,
  type Group,
  type Job,
  type Node,
  runningOn,
} from '../../cluster/index.js';
import {
  addTo,
  type SearchFailure,
  gpuMillisIn,
  type NodeInfo,
  nodeList,
  NodeTransaction,
  nothingUsed,
  placeAll,
  remainder,
} from '../../fit/index.js';
import { type DeviceSearch, boundedSearch } from '../devices.js';
import { hasClaims, type RequestClass } from '../queue/entry.js';

/** What is imagined to remain on the nodes. */
export interface Staying {
  bundle(bundle: Bundle): boolean;
  /** The attempts that were placed before this time. */
  readonly placedBeforeMs: number;
}

export function ownBundles(owner: Job | Group): Staying {
  return { bundle: ({ group }) => group === owner, placedBeforeMs: -Infinity };
}

function cleared(empty: NodeInfo, node: Node, now: NodeInfo, staying: Staying): NodeInfo {
  const used = nothingUsed();
  const grants: DeviceGrant[] = [];
  const keep = (resources: Resources, devices: DeviceGrant[] = []): void => {
    addTo(used, resources);
    grants.push(...devices);
  };
  for (const bundle of node.bundles) if (staying.bundle(bundle)) keep(bundle.demand, bundle.devices);
  const attempts = [...node.attempts].filter(
    ({ placedAtMs, released }) => !released && placedAtMs < staying.placedBeforeMs,
  );
  for (const { bundle, placed } of attempts) if (!bundle) keep(placed.resources, placed.devices);
  // A placement takes the first of equal GPUs, which should be one that is free already.
  const freeNow = (index: number): number => now.gpus.find((gpu) => gpu.index === index)?.freeMillis ?? 0;
  return {
    ...now,
    free: remainder(empty.free, used),
    freeTasks: empty.freeTasks - attempts.length,
    gpus: empty.gpus
      .map((gpu) => ({ ...gpu, freeMillis: Math.max(0, gpu.freeMillis - gpuMillisIn(grants, gpu.index)) }))
      .sort((a, b) => freeNow(b.index) - freeNow(a.index)),
    paused: false,
    // On a busy worker nobody knows how much of the memory in use will come back.
    reportedBytes: runningOn(node) === 0 ? now.reportedBytes : undefined,
  };
}

export function clearedNodes(
  cluster: Cluster,
  present: ReadonlyMap<string, NodeInfo>,
  staying: Staying,
): NodeInfo[] {
  const unused = cluster.devices.unused();
  return [...present.values()].flatMap((now) => {
    const node = cluster.nodes.get(now.name);
    return node ? cleared(emptyNodeInfoOf(unused, node), node, now, staying) : [];
  });
}

/** With nothing on them but the owner's own bundles, and no regard to what their workers report. */
export function emptiedNodes(
  cluster: Cluster,
  present: ReadonlyMap<string, NodeInfo>,
  owner: Job | Group,
): NodeInfo[] {
  const unreported = { withheldBytes: undefined, reportedBytes: undefined };
  return clearedNodes(cluster, present, ownBundles(owner)).map((node) => ({ ...node, ...unreported }));
}

/** GPUs are counted in the nodes, so only claims need a search. */
export function searchOnCleared(cluster: Cluster, requestClass: RequestClass): DeviceSearch | undefined {
  return hasClaims(requestClass) ? boundedSearch(cluster, cluster.devices.unused()) : undefined;
}

/** What would be left of the cleared nodes that the request takes, preferring them in the order given. */
export function placeOnCleared(
  cluster: Cluster,
  requestClass: RequestClass,
  nodes: readonly NodeInfo[],
): Map<string, NodeInfo> | SearchFailure {
  const { request, distinct } = requestClass;
  const devices = searchOnCleared(cluster, requestClass);
  const transaction = new NodeTransaction(nodeList(nodes), distinct, { purpose: request.purpose, devices });
  const placed = placeAll(
    transaction,
    request.strategy === 'SPREAD' ? { ...request, strategy: 'PACK' } : request,
  );
  if (typeof placed !== 'string') return transaction.changed;
  return devices?.unsure ? 'gave-up' : placed;
}
