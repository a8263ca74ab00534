import type { SimulatedNode } from '../cluster/node.js';
import { GATEWAY_SETTINGS, KEEPALIVE_MS } from '../cluster/settings.js';
import type { SimulatedCluster } from '../cluster/simulated-cluster.js';
import type { Program } from '../world/program.js';
import type { Connection } from '../world/sockets.js';
import type { Medium } from '../world/world.js';
import { everywhere } from './jobs.js';
import { SPARE_NODE } from './site.js';

export const MOST_SKEW_MS = 3000;
const LEAPS_MS = [120_000, 3_600_000, 3 * 86_400_000] as const;
/** Long enough for a gateway to notice that it stalled, and too short for its workers to leave. */
const STALL_MS = 1400;
/** The work that a fault is aimed at is submitted this long before it. */
const LEAD_MS = 300;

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
const aGateway = harming<Program>(
  ({ programs, gateways }) => programs.filter(({ name }) => gateways.get(name)?.stats().connections),
  named,
);
/** A machine that runs a task is hit three times as often. */
const busyFirst = (nodes: SimulatedNode[]): SimulatedNode[] =>
  nodes.flatMap((node) => (node.machine.live.length > 0 ? [node, node, node] : node));
const nodeName = ({ program }: SimulatedNode): string => program.name;
const aWorker = harming<Program>(({ nodes }) => busyFirst(nodes).map(({ program }) => program), named);
const anIdleWorker = harming<Program>(
  ({ nodes }) => nodes.flatMap(({ program, machine }) => (machine.live.length > 0 ? [] : program)),
  named,
);
const aNode = harming(({ nodes }) => busyFirst(nodes), nodeName);
const anOwnNode = harming(({ ownNodes }) => busyFirst(ownNodes), nodeName);
const theSpare = harming(
  ({ ownNodes, clones }) =>
    ownNodes.filter(
      (node) =>
        nodeName(node) === SPARE_NODE && ![...clones].some((clone) => nodeName(clone).startsWith(SPARE_NODE)),
    ),
  nodeName,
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
const leap: Harm<Program> = (program, _, { world: { random } }) => {
  program.leapMs = random.pick(LEAPS_MS) * random.pick([-1, 1]);
};
const cutOff =
  (...media: Medium[]): Harm<{ name: string }> =>
  ({ name }, forMs, { world }) =>
    media.forEach((medium) => world.partition(name, medium, forMs));

const clone: Harm<SimulatedNode> = (node, forMs, { world, clones }) => {
  const copy = node.clone();
  clones.add(copy);
  world.after(forMs, () => {
    copy.powerOff(Infinity);
    clones.delete(copy);
  });
};

/** The worker connects again, takes new work, and is cut off and given up, all before its first hello arrives. */
const overtakeHello: Harm<Program> = ({ name }, forMs, { world, services, client }) => {
  const cutAtMs = 4 * KEEPALIVE_MS;
  services.sockets.holdNext(name, Math.min(forMs, cutAtMs + GATEWAY_SETTINGS.silenceTimeoutMs + 500));
  if (forMs <= cutAtMs + GATEWAY_SETTINGS.silenceTimeoutMs) return;
  world.after(cutAtMs - LEAD_MS, () => client.call('job.submit', everywhere(world.random, '12s')));
  world.after(cutAtMs, () => world.partition(name, 'sockets', forMs - cutAtMs));
};

/** An operator who knows that it is gone says so, as soon as the ledger lets them. */
const retire: Harm<SimulatedNode> = (node, _, cluster) => {
  node.powerOff(Infinity, cluster.world.random.chance(0.5));
  cluster.ownNodes = cluster.ownNodes.filter((other) => other !== node);
  const ask = async (): Promise<void> => {
    const reply = await cluster.client.call('node.retire', { node: nodeName(node) });
    if (!reply.ok && reply.error.code === 'node-busy') cluster.world.after(500, () => void ask());
  };
  void ask();
};

/** Those that bring their own work, and take several steps. */
export const STAGED_FAULTS: Record<string, Fault> = {
  'hello is overtaken': anIdleWorker(overtakeHello),
  // A gateway blames nobody for a silence in which it stalled itself, so this one keeps its workers.
  'gateway loses the bus and keeps stalling': aGateway((program, forMs, { world, client }) => {
    if (forMs > GATEWAY_SETTINGS.silenceTimeoutMs)
      void client.call('job.submit', everywhere(world.random, '2s'));
    world.after(LEAD_MS, () => world.partition(program.name, 'bus', forMs - LEAD_MS));
    for (let atMs = LEAD_MS; atMs + STALL_MS <= forMs; atMs += 2 * STALL_MS)
      world.after(atMs, () => program.process?.freeze(STALL_MS));
  }),
};

/** Those that test leases, if they last. */
export const LASTING_FAULTS: Record<string, Fault> = {
  ...STAGED_FAULTS,
  'worker crashes': aWorker(crash),
  'worker freezes': aWorker(freeze),
  'worker is cut off': aWorker(cutOff('sockets')),
  'worker cannot send': aWorker(cutOff('sending')),
  'worker cannot receive': aWorker(cutOff('receiving')),
  'machine is suspended': aNode((node, forMs) => node.suspend(forMs)),
  'machine is cloned': anOwnNode(clone),
  'machine is cloned and cut off': anOwnNode((node, forMs, cluster) => {
    clone(node, forMs, cluster);
    cluster.world.partition(nodeName(node), 'sockets', cluster.world.random.between(forMs >> 1, forMs));
  }),
  'gateway loses the bus': aGateway(cutOff('bus')),
  'database is down': aDatabase(cutOff('store')),
  'bytes cannot be stored': harming(({ bytes }) => [bytes], named)(cutOff('store')),
  'every service is down': ({ programs }, forMs) => {
    for (const program of programs) program.crash(forMs);
    return 'all';
  },
};

export const FAULTS: Record<string, Fault> = {
  ...LASTING_FAULTS,
  'service crashes': aService(crash),
  'service stops': aService(stop),
  'service freezes': aService(freeze),
  'service loses its power': aService((program, forMs) => program.crash(forMs, false)),
  'service loses the bus': aService(cutOff('bus')),
  'service loses its database': aService(cutOff('store')),
  'service is cut off': aService(cutOff('bus', 'store', 'sockets')),
  'service clock jumps': aService(jump),
  'gateway clock leaps': aGateway(leap),
  // Both, or a takeover would be a leap back. Schedulers compare the ledger's times with their own, and follow later.
  'gcs clocks leap': ({ programs, world }, forMs) => {
    const byMs = world.random.pick(LEAPS_MS);
    for (const program of programs.filter(({ name }) => /^(gcs|scheduler)/.test(name)))
      world.after(program.name.startsWith('gcs') ? 0 : forMs, () => (program.leapMs += byMs));
    return 'all';
  },
  'leader crashes': theLeader(crash),
  'leader freezes': theLeader(freeze),
  'bus is down': ({ programs, world }, forMs) => {
    for (const { name } of programs) world.partition(name, 'bus', forMs);
    return 'all';
  },
  'worker stops': aWorker(stop),
  'worker is not heard': aWorker(({ name }, forMs, { services }) => services.sockets.mute(name, forMs)),
  'worker clock jumps': aWorker(jump),
  'worker clock leaps': aWorker(leap),
  'worker drains itself': aNode(({ program, worker }, forMs) =>
    program.process?.after(0, () => worker?.drain('shutdown', forMs)),
  ),
  'machine loses its power': aNode((node, forMs) => node.powerOff(forMs)),
  'machine reboots': aNode((node, forMs) => node.powerOff(forMs, true)),
  'machine is gone, and retired': theSpare(retire),
  'machine is replaced': aNode((node, forMs) => node.replace(forMs)),
  'journal is damaged': aNode((node, forMs) => node.damageJournal(forMs)),
  'journal is deleted': aNode((node, forMs, { world }) =>
    node.deleteJournal(forMs, world.random.chance(0.3)),
  ),
  'older journal is put back': aNode((node, forMs, { world }) => world.after(forMs, node.backUpJournal())),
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
