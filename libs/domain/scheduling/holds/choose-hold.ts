import type { Resources } from '#contracts';
import type { Cluster } from '../../cluster/index.js';
import { gpuMillisOf, type NodeInfo, type PlacementRequest, remainder } from '../../fit/index.js';
import { clearedNodes, ownBundles, placeOnCleared, type Staying } from '../nodes/what-if.js';
import { type Entry, hasClaims } from '../queue/entry.js';

/** What a hold keeps from other work on one node. */
interface Held {
  readonly resources: Resources;
  readonly tasks: number;
  /** By GPU index. */
  readonly gpuMillis: ReadonlyMap<number, number>;
  /** Claims are served only when the work is placed, so until then they hold every device of the node. */
  readonly devices: boolean;
}

export interface Hold {
  readonly entry: Entry;
  readonly nodes: ReadonlyMap<string, Held>;
}

/** What `before` had and `after` no longer has. */
function heldBetween(before: NodeInfo, after: NodeInfo, devices: boolean): Held {
  const taken = before.gpus.map(
    ({ index, freeMillis }, at) => [index, freeMillis - (after.gpus[at]?.freeMillis ?? 0)] as const,
  );
  return {
    resources: remainder(before.free, after.free),
    tasks: before.freeTasks - after.freeTasks,
    gpuMillis: new Map(taken.filter(([, millis]) => millis > 0)),
    devices,
  };
}

function withoutHeld(node: NodeInfo, held: Held | undefined): NodeInfo {
  if (!held) return node;
  return {
    ...node,
    free: remainder(node.free, held.resources),
    freeTasks: node.freeTasks - held.tasks,
    // A search for claims cannot be told to avoid the held GPUs.
    inventory: held.devices || held.gpuMillis.size > 0 ? 0 : node.inventory,
    gpus: node.gpus.map((gpu) => ({
      ...gpu,
      freeMillis: held.devices ? 0 : Math.max(0, gpu.freeMillis - (held.gpuMillis.get(gpu.index) ?? 0)),
    })),
  };
}

export function leftBy(holds: readonly Hold[], node: NodeInfo): NodeInfo {
  return holds.reduce((left, { nodes }) => withoutHeld(left, nodes.get(node.name)), node);
}

const freeGpuMillis = ({ gpus }: NodeInfo): number => gpus.reduce((sum, gpu) => sum + gpu.freeMillis, 0);

/** For a node, the largest fraction that is not free yet of any resource that the request would take there. */
function shortfallOf({ demands, strategy }: PlacementRequest): (cleared: NodeInfo, now: NodeInfo) => number {
  const most = (amounts: number[]): number =>
    strategy === 'STRICT_SPREAD' ? Math.max(...amounts) : amounts.reduce((sum, amount) => sum + amount, 0);
  const cpuMillis = most(demands.map((demand) => demand.cpuMillis));
  const memoryBytes = most(demands.map((demand) => demand.memoryBytes));
  const gpuMillis = most(demands.map(gpuMillisOf));
  const missing = (asked: number, there: number, free: number): number =>
    Math.min(asked, there) > free ? 1 - free / Math.min(asked, there) : 0;
  return (cleared, now) =>
    Math.max(
      missing(cpuMillis, cleared.free.cpuMillis, now.free.cpuMillis),
      missing(memoryBytes, cleared.free.memoryBytes, now.free.memoryBytes),
      missing(gpuMillis, freeGpuMillis(cleared), freeGpuMillis(now)),
    );
}

function textOf(nodes: Hold['nodes']): string {
  return [...nodes]
    .map(([node, held]) => JSON.stringify([node, held, [...held.gpuMillis].sort()]))
    .sort()
    .join();
}

/** From the most that might stay to the least. A repair never waits for another group to go away. */
function assumptions({ pending }: Entry, lastingSinceMs: number): Staying[] {
  const bundles = { bundle: () => true, placedBeforeMs: -Infinity };
  return [
    { ...bundles, placedBeforeMs: lastingSinceMs },
    bundles,
    ...(pending.isRepair ? [] : [ownBundles(pending.owner)]),
  ];
}

export interface HoldOptions {
  readonly cluster: Cluster;
  readonly present: ReadonlyMap<string, NodeInfo>;
  /** The holds of work that goes first. */
  readonly earlier: readonly Hold[];
  readonly previous: Hold | undefined;
  /** Tasks that have run since before this are not counted on to end soon. */
  readonly lastingSinceMs: number;
}

/**
 * Just the room that the work needs, on the nodes that are nearest to having it. A hold leaves a node only
 * for one that is nearer, or when a lasting task is in its way, so the wait does not keep starting over.
 * Gives `previous` itself if nothing is to change.
 */
export function chooseHold(
  entry: Entry,
  { cluster, present, earlier, previous, lastingSinceMs }: HoldOptions,
): Hold | undefined {
  const { requestClass } = entry;
  const shortfall = shortfallOf(requestClass.request);
  for (const staying of assumptions(entry, lastingSinceMs)) {
    const nodes = clearedNodes(cluster, present, staying)
      .map((whole) => {
        const cleared = leftBy(earlier, whole);
        const missing = shortfall(cleared, leftBy(earlier, present.get(whole.name) ?? whole));
        return { cleared, missing, isNew: !previous?.nodes.has(whole.name) };
      })
      .sort((a, b) => a.missing - b.missing || Number(a.isNew) - Number(b.isNew))
      .map(({ cleared }) => cleared);
    const left = placeOnCleared(cluster, requestClass, nodes);
    if (typeof left === 'string') continue;
    const held = new Map<string, Held>();
    for (const before of nodes) {
      const after = left.get(before.name);
      if (after) held.set(before.name, heldBetween(before, after, hasClaims(requestClass)));
    }
    return previous?.entry === entry && textOf(previous.nodes) === textOf(held)
      ? previous
      : { entry, nodes: held };
  }
  return undefined;
}
