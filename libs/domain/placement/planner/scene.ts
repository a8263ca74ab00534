import type { Cluster } from '../../cluster/index.js';
import { Fleet } from '../fleet/fleet.js';
import type { Views } from '../fleet/views.js';
import { Ground } from '../holds/ground.js';
import { Holds } from '../holds/holds.js';
import { Queue } from '../queue/queue.js';
import { Waiting } from '../queue/waiting.js';
import { DeviceDesk } from './device-desk.js';
import type { DeviceSolver } from './device-solver.js';

/** The ledger's state, and all that the planner derives from it. */
export interface Scene {
  readonly cluster: Cluster;
  readonly views: Views;
  readonly fleet: Fleet;
  readonly queue: Queue;
  readonly waiting: Waiting;
  readonly desk: DeviceDesk;
  readonly ground: Ground;
  readonly holds: Holds;
}

export function sceneOf(
  cluster: Cluster,
  views: Views,
  solver: DeviceSolver,
  holdAfterMs: number,
  nowMs: number,
): Scene {
  const fleet = new Fleet(cluster, views);
  const queue = new Queue((lane, parting) => solver.closed(lane.ask.key, parting));
  const desk = new DeviceDesk(cluster, solver);
  const ground = new Ground(cluster, fleet.vacancies, desk);
  const holds = new Holds(fleet, queue, ground, holdAfterMs);
  for (const { spec } of cluster.jobs.values()) fleet.rankings.learn(spec.demand, spec.tasks);
  return { cluster, views, fleet, queue, waiting: new Waiting(cluster, queue, nowMs), desk, ground, holds };
}
