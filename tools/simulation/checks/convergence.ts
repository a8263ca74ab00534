import type { Quarantine } from '#contracts';
import { isEmpty } from '#domain/cluster';
import type { SimulatedCluster } from '../cluster/simulated-cluster.js';

export const CHECK_EVERY_MS = 250;
const PATIENCE_MS = 120_000;
/** Longer than a task's last exclusion and a node's last quarantine together. */
const LONGEST_WAIT_MS = 2_400_000;

/** What is not yet as it must become. */
export type Outstanding = (cluster: SimulatedCluster) => string[];

export const drainsDone: Outstanding = ({ witness, client, ownNodes }) => [
  ...(client.unanswered > 0 ? [`${client.unanswered} commands have no answer`] : []),
  ...ownNodes.flatMap(({ program: { name } }) =>
    witness.cluster.nodes.get(name)?.life === 'alive' ? [] : `node ${name} has not come back`,
  ),
  ...[...witness.cluster.nodes.values()].flatMap((node) =>
    node.drain && !isEmpty(node) ? `the drained node ${node.name} holds work` : [],
  ),
];

/** With no node drained, all of the workload fits. */
export const workDone: Outstanding = ({ witness: { auditor, cluster }, nodes }) => [
  ...auditor.unsettled(),
  ...[...cluster.groups.values()].flatMap(({ name, bundles }) =>
    bundles.every(({ node }) => node?.life === 'alive') ? [] : `group ${name} is not whole`,
  ),
  ...[...cluster.quarantined].flatMap(({ name, life, quarantines }) =>
    life === 'alive' && quarantines.some(({ reason }) => reason === 'health')
      ? `node ${name} counts as unhealthy`
      : [],
  ),
  ...[...cluster.jobs.keys()].map((job) => `job ${job} has not ended`),
  ...nodes.flatMap(({ program, machine, journal }) =>
    machine.live.length + journal.entries().length > 0 ? `${program.name} keeps a process or a result` : [],
  ),
];

export const fleetShrunk: Outstanding = ({ witness, cloud, instances, ownNodes }) => {
  const { nodeTypes, nodes } = witness.cluster;
  const min = [...nodeTypes.values()].reduce((sum, type) => sum + type.min, 0);
  const alive = [...nodes.values()].filter(({ life }) => life === 'alive').length - ownNodes.length;
  const counts = [cloud.machines.size, instances.open.size, alive];
  return counts.every((count) => count === min)
    ? []
    : [`machines, instances and living nodes number ${counts.join(', ')}, and not ${min} each`];
};

/** Whether a backoff, an exclusion or a quarantine for failures has yet to run out. */
function isWaiting({ witness: { cluster } }: SimulatedCluster): boolean {
  const closes = ({ untilMs, probation }: Quarantine): boolean => untilMs !== undefined && !probation;
  return (
    cluster.delayed.size > 0 || [...cluster.quarantined].some(({ quarantines }) => quarantines.some(closes))
  );
}

/** Runs until nothing is outstanding. `meanwhile` is what an operator keeps doing. */
export async function converge(
  cluster: SimulatedCluster,
  conditions: Outstanding[],
  meanwhile?: () => void,
): Promise<void> {
  const { world } = cluster;
  const latestMs = world.nowMs + LONGEST_WAIT_MS;
  for (let endMs = world.nowMs + PATIENCE_MS; ; await world.runFor(CHECK_EVERY_MS)) {
    meanwhile?.();
    const outstanding = conditions.flatMap((condition) => condition(cluster));
    if (outstanding.length === 0) return;
    if (isWaiting(cluster)) endMs = Math.min(latestMs, world.nowMs + PATIENCE_MS);
    if (world.nowMs >= endMs) world.fail(`no convergence: ${outstanding.join('; ')}`);
  }
}
