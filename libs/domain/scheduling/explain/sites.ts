// Where work can run, nodes or a group's bundles, and until when the room there is taken.
import type { Demand, DeviceGrant } from '#contracts';
import {
  type Attempt,
  bundleInfoOf,
  bundlesOf,
  emptyNodeInfoOf,
  holdsRoom,
  isJob,
  type Node,
  runMsOf,
} from '../../cluster/index.js';
import type { NodeInfo, PlacementRequest, Purpose } from '../../fit/index.js';
import type { Entry, RequestClass } from '../queue/entry.js';
import type { Inquiry } from './inquiry.js';
import { roomFreeAtMs } from './making-room.js';

export interface Occupant {
  readonly demand: Demand;
  readonly devices: DeviceGrant[] | undefined;
  readonly purpose: Purpose;
  readonly project: string;
  /** Infinity if nothing says when it ends. */
  readonly untilMs: number;
}

export interface Site {
  readonly now: NodeInfo;
  /** Present for a bundle. */
  readonly bundle?: number;
  /** The attempts that hold room there, at the same moment as `now`. */
  readonly attempts: readonly Attempt[];
  readonly empty: () => NodeInfo;
  /** What else does. */
  readonly others: readonly Occupant[];
}

const NOTHING: Demand = { cpuMillis: 0, memoryBytes: 0 };
const NOBODY: readonly Occupant[] = [];

/** A task in a bundle takes nothing of its node but a place among the tasks. */
export function occupantOf({ job, placed, bundle }: Attempt, site: Site, untilMs: number): Occupant {
  return bundle && site.bundle === undefined
    ? { demand: NOTHING, devices: undefined, purpose: 'task', project: job.project, untilMs }
    : {
        demand: { ...job.spec.demand, ...placed.resources },
        devices: placed.devices,
        purpose: 'task',
        project: job.project,
        untilMs,
      };
}

function othersOn({ state: { cluster }, nowMs }: Inquiry, { bundles, kept }: Node): readonly Occupant[] {
  if (bundles.size + kept.size === 0) return NOBODY;
  const others = [...bundles].map(({ demand, devices, group }): Occupant => ({
    demand,
    devices,
    purpose: 'bundle',
    project: group.project,
    untilMs: Infinity,
  }));
  for (const { preemption: position, bundle = 0, resources, devices, project } of kept) {
    const preemption = cluster.preemptions.get(position);
    if (!preemption) continue;
    const { owner } = preemption;
    others.push(
      isJob(owner)
        ? {
            demand: { ...owner.spec.demand, ...resources },
            devices,
            purpose: 'task',
            project,
            untilMs: roomFreeAtMs(preemption, nowMs) + runMsOf(cluster, owner),
          }
        : {
            demand: owner.bundles[bundle]?.demand ?? resources,
            devices,
            purpose: 'bundle',
            project,
            untilMs: Infinity,
          },
    );
  }
  return others;
}

const holding = (attempts: Iterable<Attempt>): Attempt[] => [...attempts].filter(holdsRoom);

/** Each is read when it is asked for. */
export function* nodeSitesOf(inquiry: Inquiry): Generator<Site> {
  const { cluster, nodes } = inquiry.state;
  const unused = cluster.devices.unused();
  for (const now of nodes.all.values()) {
    const node = cluster.nodes.get(now.name);
    if (!node) continue;
    const { draining, drainsAtMs, quarantined } = now;
    const empty = (): NodeInfo =>
      Object.assign(emptyNodeInfoOf(unused, node), { draining, drainsAtMs, quarantined });
    yield { now, attempts: holding(node.attempts), empty, others: othersOn(inquiry, node) };
  }
}

/** Those that the entry's job may run in, or with `all` every one of its group. Each is named as a node of its own. */
export function bundleSitesOf(
  { state: { cluster, nodes } }: Inquiry,
  { pending: { owner } }: Entry,
  all = false,
): Site[] {
  const own = isJob(owner) ? bundlesOf(cluster, owner) : [];
  return ((all && own[0]?.group.bundles) || own).flatMap((bundle) => {
    const node = bundle.node && nodes.all.get(bundle.node.name);
    if (!node) return [];
    const seen = (ignoreUse: boolean): NodeInfo => ({
      ...node,
      ...bundleInfoOf(bundle, node, { ignoreUse }).left,
      name: `${node.name} ${bundle.index}`,
      freeTasks: Infinity,
    });
    return {
      now: seen(false),
      bundle: bundle.index,
      attempts: holding(bundle.attempts),
      empty: () => seen(true),
      others: NOBODY,
    };
  });
}

/** A strategy speaks of nodes, and not of bundles. And one that only prefers has no bearing on when the work starts. */
export function requestOnSites({ request, group }: RequestClass): PlacementRequest {
  const isLoose = request.demands.length > 1 && (group !== undefined || request.strategy === 'SPREAD');
  return isLoose ? { ...request, strategy: 'PACK' } : request;
}
