// What an operator does once the faults have stopped, and what must come of it.
import {
  CHECK_EVERY_MS,
  converge,
  drainsDone,
  fleetShrunk,
  workDone,
  type Outstanding,
} from '../checks/convergence.js';
import { commandOf, ENDLESS_MS, scriptOf } from '../cluster/script.js';
import type { SimulatedCluster } from '../cluster/simulated-cluster.js';
import { LARGE_GROUPS } from './contention.js';
import type { Shape } from './jobs.js';
import { withEnoughRoom } from './projects.js';
import { NODES } from './site.js';

function drainedNodes({ witness }: SimulatedCluster): string[] {
  return NODES.filter((name) => {
    const node = witness.cluster.nodes.get(name);
    return node?.drain ?? node?.maintenance;
  });
}

const noDrains: Outstanding = (cluster) => drainedNodes(cluster).map((name) => `node ${name} is drained`);

/** Whatever the storm has left in the schedulers, a guarantee is reclaimed from a borrower that would stay for ever. */
async function reclaim(cluster: SimulatedCluster): Promise<void> {
  const { world, client, witness } = cluster;
  world.note('HEALED', 'a guarantee must be reclaimed');
  const submit = async (project: string, runMs: number, shape: Shape): Promise<string> => {
    const job = { project, command: commandOf({ runMs }), grace: '1s', ...shape };
    const reply = await world.finish(client.call('job.submit', job));
    return reply.ok ? reply.result.job : '';
  };
  const owed = { kind: 'Project', name: 'owed', guarantee: { cpu: 8 } } as const;
  await world.finish(client.call('apply', { objects: [owed] }));
  const borrower = await submit('borrower', ENDLESS_MS, { array: 8, cpu: 3 });
  await world.runFor(CHECK_EVERY_MS);
  const job = await submit('owed', 20, world.random.pick<Shape>([{ cpu: 4 }, { gang: 2, cpu: 3 }]));
  await converge(cluster, [() => (witness.cluster.jobs.has(job) ? [`job ${job} gets no room`] : [])]);
  void client.call('job.cancel', { job: borrower, force: true });
  await converge(cluster, [drainsDone, workDone]);
}

export async function heal(cluster: SimulatedCluster, isContended: boolean): Promise<void> {
  const { world, client, witness } = cluster;
  const state = (): typeof witness.cluster => witness.cluster;
  world.note('HEALED', 'drains must finish');
  // A restore may have taken away the cancel of a job that never ends.
  const cancelled = new Set<string>();
  const cancelEndless = (): void => {
    for (const { id: job, spec } of state().jobs.values())
      if (scriptOf(spec.command).runMs === ENDLESS_MS && !cancelled.has(job)) {
        cancelled.add(job);
        void client.call('job.cancel', { job, force: true });
      }
  };
  await converge(cluster, [drainsDone], cancelEndless);
  world.note('HEALED', 'all work must end');
  await converge(cluster, [drainsDone, noDrains, workDone], () => {
    cancelEndless();
    for (const node of drainedNodes(cluster)) void client.call('node.undrain', { node });
    for (const { name: group } of LARGE_GROUPS)
      if (state().groups.has(group)) void client.call('group.remove', { group });
    const objects = withEnoughRoom(state());
    if (objects.length > 0) void client.call('apply', { objects });
    for (const { id: job, held } of state().jobs.values()) if (held) void client.call('job.release', { job });
    // A restore may have taken away the node type that a job waits for.
    for (const { id: job, spec } of state().jobs.values())
      if (spec.demand.selector && state().nodeTypes.size === 0) void client.call('job.cancel', { job });
  });
  if (isContended && world.random.chance(0.25)) await reclaim(cluster);
  world.note('HEALED', 'the fleet must shrink');
  for (const group of state().groups.keys()) void client.call('group.remove', { group });
  await converge(cluster, [drainsDone, fleetShrunk]);
}
