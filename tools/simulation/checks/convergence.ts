import { isEmpty } from '#domain/cluster';
import type { SimulatedCluster } from '../cluster/simulated-cluster.js';

const CHECK_EVERY_MS = 250;
const PATIENCE_MS = 120_000;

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

/** Runs until nothing is outstanding. `meanwhile` is what an operator keeps doing. */
export async function converge(
  cluster: SimulatedCluster,
  conditions: Outstanding[],
  meanwhile?: () => void,
): Promise<void> {
  const { world } = cluster;
  for (const endMs = world.nowMs + PATIENCE_MS; ; await world.runFor(CHECK_EVERY_MS)) {
    meanwhile?.();
    const outstanding = conditions.flatMap((condition) => condition(cluster));
    if (outstanding.length === 0) return;
    if (world.nowMs >= endMs) world.fail(`no convergence: ${outstanding.join('; ')}`);
  }
}
