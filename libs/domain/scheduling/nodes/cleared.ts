// The present nodes as they would be once work has ended, for reservations and for `why`.
import type { DeviceGrant, Resources } from '#contracts';
import {
  type Attempt,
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
  attempt(attempt: Attempt): boolean;
  /** The work that room is kept for after a preemption. */
  readonly kept?: boolean;
}

export function ownBundles(owner: Job | Group): Staying {
  return { bundle: ({ group }) => group === owner, attempt: () => false };
}

/** Of equal GPUs, a placement takes the first: one that is free already, or with `busyFirst` one that is not. */
export function cleared(
  empty: NodeInfo,
  node: Node,
  now: NodeInfo,
  staying: Staying,
  busyFirst = false,
): NodeInfo {
  const used = nothingUsed();
  const grants: DeviceGrant[] = [];
  const keep = (resources: Resources, devices: DeviceGrant[] = []): void => {
    addTo(used, resources);
    grants.push(...devices);
  };
  for (const bundle of node.bundles) if (staying.bundle(bundle)) keep(bundle.demand, bundle.devices);
  const attempts = [...node.attempts].filter((attempt) => !attempt.released && staying.attempt(attempt));
  for (const { bundle, placed } of attempts) if (!bundle) keep(placed.resources, placed.devices);
  for (const { resources, devices } of staying.kept ? node.kept : []) keep(resources, devices);
  const freeNow = (index: number): number => now.gpus.find((gpu) => gpu.index === index)?.freeMillis ?? 0;
  return {
    ...now,
    free: remainder(empty.free, used),
    freeTasks: empty.freeTasks - attempts.length,
    gpus: empty.gpus
      .map((gpu) => ({ ...gpu, freeMillis: Math.max(0, gpu.freeMillis - gpuMillisIn(grants, gpu.index)) }))
      .sort((a, b) => (busyFirst ? -1 : 1) * (freeNow(b.index) - freeNow(a.index))),
    paused: false,
    // On a busy worker nobody knows how much of the memory in use will come back.
    reportedBytes: runningOn(node) === 0 ? now.reportedBytes : undefined,
  };
}

export function clearedNodes(
  cluster: Cluster,
  present: ReadonlyMap<string, NodeInfo>,
  staying: Staying,
  busyFirst = false,
): NodeInfo[] {
  const unused = cluster.devices.unused();
  return [...present.values()].flatMap((now) => {
    const node = cluster.nodes.get(now.name);
    return node ? cleared(emptyNodeInfoOf(unused, node), node, now, staying, busyFirst) : [];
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
  endsAtMs?: number,
): Map<string, NodeInfo> | SearchFailure {
  const { request, distinct } = requestClass;
  const devices = searchOnCleared(cluster, requestClass);
  const transaction = new NodeTransaction(nodeList(nodes), distinct, {
    purpose: request.purpose,
    devices,
    endsAtMs,
  });
  const placed = placeAll(
    transaction,
    request.strategy === 'SPREAD' ? { ...request, strategy: 'PACK' } : request,
  );
  if (typeof placed !== 'string') return transaction.changed;
  return devices?.unsure ? 'gave-up' : placed;
}
