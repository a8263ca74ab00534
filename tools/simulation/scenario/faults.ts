import type { SimulatedNode } from '../cluster/node.js';
import type { SimulatedCluster } from '../cluster/simulated-cluster.js';
import type { Program } from '../world/program.js';
import type { Connection } from '../world/sockets.js';
import type { Medium } from '../world/world.js';

export const MOST_SKEW_MS = 3000;

/** Does harm that lasts `forMs` at most, and names the victim, if there is one. */
export type Fault = (cluster: SimulatedCluster, forMs: number) => string | undefined;

type Harm<Victim> = (victim: Victim, forMs: number, cluster: SimulatedCluster) => unknown;

function harming<Victim>(
  victims: (cluster: SimulatedCluster) => Victim[],
  nameOf: (victim: Victim) => string,
) {
  return (harm: Harm<Victim>): Fault =>
    (cluster, forMs) => {
      const victim = cluster.world.random.pick(victims(cluster));
      if (victim) harm(victim, forMs, cluster);
      return victim && nameOf(victim);
    };
}

const named = ({ name }: { name: string }): string => name;
const aService = harming<Program>(({ programs }) => programs, named);
const theLeader = harming<Program>(({ leader }) => (leader ? [leader] : []), named);
const aWorker = harming<Program>(({ nodes }) => nodes.map(({ program }) => program), named);
const aNode = harming<SimulatedNode>(
  ({ nodes }) => nodes,
  ({ program }) => program.name,
);
const aSocket = harming<Connection>(
  ({ services }) => [...services.sockets.connections],
  ({ client }) => client.process.name,
);
const aDatabase = harming(({ services }) => [services.ledger, services.fleet], named);

const crash: Harm<Program> = (program, forMs) => program.crash(forMs);
const stop: Harm<Program> = (program) => program.stop();
const freeze: Harm<Program> = (program, forMs) => program.process?.freeze(forMs);
const jump: Harm<Program> = (program, _, { world }) => {
  program.skewMs = world.random.between(-MOST_SKEW_MS, MOST_SKEW_MS);
};
const cutOff =
  (...media: Medium[]): Harm<{ name: string }> =>
  ({ name }, forMs, { world }) =>
    media.forEach((medium) => world.partition(name, medium, forMs));

export const FAULTS: Record<string, Fault> = {
  'service crashes': aService(crash),
  'service stops': aService(stop),
  'service freezes': aService(freeze),
  'service loses its power': aService((program, forMs) => program.crash(forMs, false)),
  'service loses the bus': aService(cutOff('bus')),
  'service loses its database': aService(cutOff('store')),
  'service is cut off': aService(cutOff('bus', 'store', 'sockets')),
  'service clock jumps': aService(jump),
  'leader crashes': theLeader(crash),
  'leader freezes': theLeader(freeze),
  'database is down': aDatabase(cutOff('store')),
  'bus is down': ({ programs, world }, forMs) => {
    for (const { name } of programs) world.partition(name, 'bus', forMs);
    return 'all';
  },
  'worker crashes': aWorker(crash),
  'worker stops': aWorker(stop),
  'worker freezes': aWorker(freeze),
  'worker is cut off': aWorker(cutOff('sockets')),
  'worker is not heard': aWorker(({ name }, forMs, { services }) => services.sockets.mute(name, forMs)),
  'worker clock jumps': aWorker(jump),
  'worker drains itself': aNode(({ program, worker }, forMs) =>
    program.process?.after(0, () => worker?.drain('shutdown', forMs)),
  ),
  'machine loses its power': aNode((node, forMs) => node.powerOff(forMs)),
  'machine is replaced': aNode((node, forMs) => node.replace(forMs)),
  'disk is full': aNode(({ journal }, forMs, { world }) => {
    journal.fullUntilMs = world.nowMs + forMs;
  }),
  'memory is taken': aNode(({ machine }, forMs, { world }) => {
    machine.crowdedUntilMs = world.nowMs + forMs;
  }),
  'socket is cut': aSocket((connection) => connection.cut()),
  'socket stalls': aSocket(({ client, server }, forMs, { world }) => {
    for (const end of [client, server]) end.stalledUntilMs = world.nowMs + forMs;
  }),
  'socket is half open': aSocket((connection) => {
    connection.halfOpen = true;
  }),
  'machine is preempted': harming(
    ({ cloud }) => [...cloud.machines.values()],
    ({ request }) => request.instance,
  )((machine, forMs, { cloud }) => cloud.preempt(machine, forMs)),
};
