import type { SimulatedCluster } from '../cluster/simulated-cluster.js';
import type { Random } from '../world/random.js';
import type { Shape } from './jobs.js';

/** Its tasks are queued ahead, unless they turn out longer than some of them seemed. */
export function shortShape(random: Random): Shape {
  const runMs = random.pick([10, 30, 30, 120]);
  return {
    array: random.between(40, 160),
    cpu: random.pick([1.5, 3]),
    ...random.pick<Shape>([{}, {}, { memory: '1Gi' }, { maxRunning: 20 }, { preemptible: true }]),
    script: { runMs, prints: random.pick([undefined, [20]]) },
  };
}

/** Acts on the job, or on a node of its, at the moment that some of its tasks are queued ahead. */
export function disturbQueue(cluster: SimulatedCluster, job: string, submitRival: () => unknown): void {
  const { client, world, witness } = cluster;
  const { random } = world;
  let left = random.between(1, 40);
  witness.listeners.push(({ type, data }) => {
    if (type !== 'attempt.placed' || data.job !== job || !data.queuedAhead || --left !== 0) return;
    const { node, task } = data;
    const undoAfterMs = random.between(0, 1000);
    const acts = [
      () => {
        void client.call('node.drain', { node, deadline: random.pick([undefined, '0ms']) });
        world.after(undoAfterMs, () => client.call('node.undrain', { node }));
      },
      async () => {
        await client.call('job.hold', { job });
        world.after(undoAfterMs, () => client.call('job.release', { job }));
      },
      () => client.call('job.update', { job, cpu: 2 }),
      () => client.call('job.cancel', { job, tasks: random.pick([undefined, task]) }),
      () => cluster.nodes.find(({ program }) => program.name === node)?.program.crash(undoAfterMs),
      submitRival,
    ] as const;
    world.after(random.between(0, 20), random.pick(acts));
  });
}
