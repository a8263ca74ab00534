import type { Cluster } from '../cluster/index.js';
import { NodeTransaction } from '../fit/index.js';
import { DeviceCache, type DeviceSearch, type DeviceSolver } from './devices.js';
import { Holds } from './holds/holds.js';
import { NodeCache, type Views } from './nodes/node-cache.js';
import type { Entry } from './queue/entry.js';
import { SchedulingQueue } from './queue/queue.js';

/** The ledger's state, and all that the planner derives from it. */
export interface SchedulerState {
  readonly cluster: Cluster;
  readonly nodes: NodeCache;
  readonly queue: SchedulingQueue;
  readonly devices: DeviceCache;
  readonly holds: Holds;
}

export function schedulerStateOf(
  cluster: Cluster,
  { views, solver, holdAfterMs }: { views: Views; solver: DeviceSolver; holdAfterMs: number },
  nowMs: number,
): SchedulerState {
  const nodes = new NodeCache(cluster, views);
  const queue = new SchedulingQueue(cluster, (key, reason) => solver.closed(key, reason), nowMs);
  for (const { spec } of cluster.jobs.values()) nodes.learn(spec.demand, spec.tasks);
  const holds = new Holds(cluster, nodes, queue, holdAfterMs);
  return { cluster, nodes, queue, devices: new DeviceCache(cluster, solver), holds };
}

/** For the entry, on the present nodes, less what holds keep from it. */
export function transactionOnNodes(
  { nodes, holds }: SchedulerState,
  entry: Entry,
  devices: DeviceSearch,
): NodeTransaction {
  const {
    request: { purpose },
    distinct,
  } = entry.requestClass;
  const { unheld, byAll } = holds.against(entry);
  const source = nodes.source({ purpose, unheld: byAll ? unheld : undefined });
  return new NodeTransaction(source, distinct, { purpose, devices, unheld });
}
