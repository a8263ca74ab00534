// The present nodes as they would be once work has ended, for reservations and for `why`.
import type { DeviceGrant, Resources } from '#contracts';
import {
  type Attempt,
  type Bundle,
  type Cluster,
  emptyNodeInfoOf,
  type Group,
  holdsRoom,
  type Job,
  type KeptRoom,
  type Node,
  projectOf,
  runningOn,
} from '../../cluster/index.js';
import type { DeviceState } from '../../devices/index.js';
import {
  addTo,
  copyOf,
  type SearchFailure,
  gpuMillisIn,
  type NodeInfo,
  nodeList,
  NodeTransaction,
  nothingUsed,
  placeAll,
  remainder,
  type Terms,
  withFreeMillis,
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

export function ownBundles(owner: Job | Group | undefined): Staying {
  return { bundle: ({ group }) => group === owner, attempt: () => false };
}

type Holder = Attempt | Bundle | KeptRoom;

interface Held {
  readonly resources: Resources;
  readonly devices?: DeviceGrant[] | undefined;
}

function heldBy(holder: Holder): Held | undefined {
  if ('placed' in holder) return holder.bundle ? undefined : holder.placed;
  return 'demand' in holder ? { resources: holder.demand, devices: holder.devices } : holder;
}

const tenantOf = (holder: Holder): string => ('project' in holder ? holder.project : projectOf(holder));

function withOnly(
  holders: readonly Holder[],
  empty: NodeInfo,
  now: NodeInfo,
  isIdle: boolean,
  busyFirst: boolean,
): NodeInfo {
  const used = nothingUsed();
  const grants: DeviceGrant[] = [];
  for (const { resources, devices = [] } of holders.flatMap((holder) => heldBy(holder) ?? [])) {
    addTo(used, resources);
    grants.push(...devices);
  }
  const freeNow = (index: number): number => now.gpus.find((gpu) => gpu.index === index)?.freeMillis ?? 0;
  return Object.assign(copyOf(now), {
    free: remainder(empty.free, used),
    freeTasks: empty.freeTasks - holders.filter((holder) => 'placed' in holder).length,
    gpus: empty.gpus
      .map((gpu) => withFreeMillis(gpu, Math.max(0, gpu.freeMillis - gpuMillisIn(grants, gpu.index))))
      .sort((a, b) => (busyFirst ? -1 : 1) * (freeNow(b.index) - freeNow(a.index))),
    tenants: empty.tenants && [...new Set(holders.map(tenantOf))],
    paused: false,
    // On a busy worker nobody knows how much of the memory in use will come back.
    reportedBytes: isIdle ? now.reportedBytes : undefined,
  });
}

/** A review asks about every node for each reservation, and between two reviews few nodes change. */
const answers = new WeakMap<NodeInfo, { holders: Holder[]; busyFirst: boolean; node: NodeInfo }[]>();
const ANSWERS_PER_NODE = 8;

/** Of equal GPUs, a placement takes the first: one that is free already, or with `busyFirst` one that is not. */
export function cleared(
  unused: DeviceState,
  node: Node,
  now: NodeInfo,
  staying: Staying,
  busyFirst = false,
): NodeInfo {
  const holders: Holder[] = staying.kept ? [...node.kept] : [];
  for (const bundle of node.bundles) if (staying.bundle(bundle)) holders.push(bundle);
  for (const attempt of node.attempts)
    if (holdsRoom(attempt) && staying.attempt(attempt)) holders.push(attempt);
  const known = answers.get(now) ?? [];
  const same = known.find(
    (it) =>
      it.busyFirst === busyFirst &&
      it.holders.length === holders.length &&
      it.holders.every((holder, at) => holder === holders[at]),
  );
  if (same) return same.node;
  const answer = withOnly(holders, emptyNodeInfoOf(unused, node), now, runningOn(node) === 0, busyFirst);
  answers.set(now, [{ holders, busyFirst, node: answer }, ...known.slice(0, ANSWERS_PER_NODE - 1)]);
  return answer;
}

export function clearedNodes(
  cluster: Cluster,
  present: ReadonlyMap<string, NodeInfo>,
  staying: Staying,
  busyFirst = false,
): NodeInfo[] {
  const unused = cluster.devices.unused();
  const nodes: NodeInfo[] = [];
  for (const now of present.values()) {
    const node = cluster.nodes.get(now.name);
    if (node) nodes.push(cleared(unused, node, now, staying, busyFirst));
  }
  return nodes;
}

/** With no regard to what its worker reports. */
export function unreported(node: NodeInfo): NodeInfo {
  const copy = copyOf(node);
  copy.withheldBytes = copy.reportedBytes = undefined;
  return copy;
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
  terms?: Terms,
): Map<string, NodeInfo> | SearchFailure {
  const { request, distinct } = requestClass;
  const devices = searchOnCleared(cluster, requestClass);
  const transaction = new NodeTransaction(nodeList(nodes), distinct, {
    purpose: request.purpose,
    devices,
    ...terms,
  });
  const placed = placeAll(
    transaction,
    request.strategy === 'SPREAD' ? { ...request, strategy: 'PACK' } : request,
  );
  if (typeof placed !== 'string') return transaction.changed;
  return devices?.unsure ? 'gave-up' : placed;
}
