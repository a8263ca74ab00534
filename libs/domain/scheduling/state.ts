import { barredModelsOf, type Cluster, Line, needOfPending, type Policy } from '../cluster/index.js';
import { matchesGpu } from '../devices/index.js';
import type { FitOptions, NodeInfo, NodeSource } from '../fit/index.js';
import { DeviceCache, type DeviceSolver } from './devices.js';
import { NodeCache, type Views } from './nodes/node-cache.js';
import type { Entry } from './queue/entry.js';
import { SchedulingQueue } from './queue/queue.js';
import { type Binding, Reservations } from './reservations/reservations.js';

export interface PlannerOptions {
  /** `easy` has one reservation, and makes it at once. */
  readonly policy: Policy;
  /** How long work waits before room is reserved for it. */
  readonly holdAfterMs: number;
  /** Costly steps are followed by a pause. In virtual time they cost nothing. */
  readonly paced: boolean;
  /** Short tasks are queued ahead on workers. */
  readonly queuesAhead: boolean;
}

/** The ledger's state, and all that the planner derives from it. */
export interface SchedulerState {
  readonly cluster: Cluster;
  readonly options: PlannerOptions;
  readonly nodes: NodeCache;
  readonly queue: SchedulingQueue;
  readonly devices: DeviceCache;
  readonly reservations: Reservations;
}

export function schedulerStateOf(
  cluster: Cluster,
  { views, solver, options }: { views: Views; solver: DeviceSolver; options: PlannerOptions },
  nowMs: number,
): SchedulerState {
  const nodes = new NodeCache(cluster, views);
  const queue = new SchedulingQueue(cluster, (key, reason) => solver.closed(key, reason), nowMs);
  for (const { spec } of cluster.jobs.values()) nodes.learn(spec.demand, spec.tasks);
  const reservations = new Reservations(cluster, nodes, queue, options);
  return { cluster, options, nodes, queue, devices: new DeviceCache(cluster, solver), reservations };
}

export function lineAt(
  { cluster, queue, options: { policy } }: SchedulerState,
  nowMs: number,
  isInquiry = false,
): Line {
  return new Line(cluster, nowMs, {
    policy,
    isInquiry,
    ownersWaiting: (project, beforeMs) => queue.ownersWaiting(project, beforeMs),
    lastLateStartOf: (owner) => queue.owners.get(owner)?.lastLateStartMs ?? 0,
  });
}

export function barredModelsFor({ pending }: Entry, line: Line): string[] {
  const gpuMillis = needOfPending(pending).get('gpu');
  return gpuMillis ? barredModelsOf(pending.owner.account, gpuMillis, line.assumed) : [];
}

export function withoutModels(node: NodeInfo, models: string[]): NodeInfo {
  return { ...node, gpus: node.gpus.filter((gpu) => !matchesGpu(gpu, { models })) };
}

/** For the entry if it starts now: less what reservations keep from it, and the GPUs that a limit does. */
export function fitOptionsOf(entry: Entry, { unreserved }: Binding, line: Line): FitOptions {
  const { request, runMs, owner } = entry.pending;
  const models = barredModelsFor(entry, line);
  const withoutBarred = (whole: NodeInfo): NodeInfo => withoutModels(unreserved?.(whole) ?? whole, models);
  return {
    purpose: request.purpose,
    endsAtMs: line.nowMs + runMs,
    project: owner.project,
    unreserved: models.length > 0 ? withoutBarred : unreserved,
  };
}

export function sourceFor(
  { nodes }: SchedulerState,
  { pending: { request, owner } }: Entry,
  { unreserved, byAll }: Binding,
): NodeSource {
  return nodes.source({
    purpose: request.purpose,
    project: owner.project,
    unreserved: byAll ? unreserved : undefined,
  });
}
