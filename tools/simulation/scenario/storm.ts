import type { SimulatedCluster } from '../cluster/simulated-cluster.js';
import { GATEWAY_SETTINGS } from '../cluster/settings.js';
import { CALM } from '../world/world.js';
import { FAULTS, LASTING_FAULTS, MOST_SKEW_MS, STAGED_FAULTS, type Fault } from './faults.js';
import { randomJob } from './jobs.js';
import type { Workload } from './workload.js';

/** It takes 10 s to give up a silent node and wait for the shortest lease, and 16 s with the default one. */
const LASTING_MS = [11_000, 22_000] as const;

/**
 * Schedules faults that are all over within `durationMs`. Each seed has only some of the kinds, so that
 * those come often enough to meet each other.
 */
export function scheduleStorm(
  cluster: SimulatedCluster,
  workload: Workload,
  durationMs: number,
): { faults: number } {
  const { world, services } = cluster;
  const { random } = world;
  const endMs = world.nowMs + durationMs;
  const [leastMs, mostMs] = LASTING_MS;
  const kinds = Object.entries(FAULTS).filter(() => random.chance(0.3));
  const tally = { faults: 0 };
  const strikeWith = (among: [string, Fault][], wantedMs: number): void => {
    const [kind, fault] = random.pick(among) ?? [];
    const forMs = Math.min(wantedMs, endMs - world.nowMs);
    const victim = forMs > 0 && fault?.(cluster, forMs);
    if (!victim) return;
    tally.faults++;
    world.note('FAULT', `${kind}: ${victim}, for ${forMs} ms`);
  };
  const strike = (): void => strikeWith(kinds, random.between(1, random.pick([300, 3000, 9000])));
  const strikeLasting = (among: Record<string, Fault>): unknown =>
    world.after(random.between(500, durationMs - mostMs), () =>
      strikeWith(Object.entries(among), random.between(leastMs, mostMs)),
    );
  if (durationMs > mostMs) {
    // Further faults tend to undo what a lasting one sets up, so some seeds have no other.
    const isAlone = random.chance(0.3);
    strikeLasting(isAlone && random.chance(0.6) ? STAGED_FAULTS : LASTING_FAULTS);
    if (isAlone) return tally;
    for (let left = random.between(0, 2); left > 0; left--) strikeLasting(LASTING_FAULTS);
  }
  if (random.chance(0.2))
    world.after(random.between(0, durationMs / 3), () =>
      strikeWith([['machine is broken', breakMachine(workload)]], random.between(durationMs / 3, durationMs)),
    );
  for (let left = random.between(2, 14); left > 0; left--) world.after(random.between(0, durationMs), strike);
  // Most of the time nothing is under way, so further faults are aimed at the moments around a commit.
  const atCommit = random.pick([0, 0.03, 0.1]);
  for (const { observers } of [services.ledger, services.fleet])
    observers.push({
      committed() {
        if (random.chance(atCommit)) world.after(random.between(0, 8), strike);
      },
    });

  for (const program of [...cluster.programs, ...cluster.ownNodes.map((node) => node.program)])
    if (random.chance(0.3)) program.skewMs = random.between(-MOST_SKEW_MS, MOST_SKEW_MS);
  world.weather = {
    lost: random.pick([0, 0.005, 0.03]),
    repeated: random.pick([0, 0.05]),
    slow: random.pick([0, 0.01, 0.05]),
    storeFails: random.pick([0, 0.005, 0.03]),
    providerFails: random.pick([0, 0.05, 0.2]),
  };
  world.after(durationMs, () => {
    world.weather = CALM;
  });
  if (random.chance(0.15)) muteAtDispatch(cluster, endMs);
  if (random.chance(0.15)) scheduleRestore(cluster, durationMs);
  return tally;
}

/** One at most in a seed. It is mended when the time is over. */
function breakMachine(workload: Workload): Fault {
  return ({ world, ownNodes }, forMs) => {
    const machine = world.random.pick(ownNodes)?.machine;
    if (!machine) return undefined;
    const defect = world.random.pick(['cannot-start', 'cannot-start', 'exits', 'unhealthy'] as const);
    machine.broken = { defect, untilMs: world.nowMs + forMs };
    workload.sweep(forMs);
    return `${machine.name} (${defect})`;
  };
}

/** The ledger then gives up an attempt whose process lives on, and may hand its device to another. */
function muteAtDispatch(
  { world, services, witness, ownNodes, client }: SimulatedCluster,
  endMs: number,
): void {
  const busyGpus = randomJob(world.random, {
    gpu: 2,
    array: 4,
    lease: undefined,
    allowOverlap: true,
    script: { runMs: 6000 },
  });
  world.after(world.random.between(0, 4000), () => client.call('job.submit', busyGpus));
  for (const { machine } of ownNodes) machine.dyingMs = [2500];
  services.ledger.observers.push({
    committed() {
      const event = witness.events.at(-1);
      if (event?.type !== 'attempt.placed' || !event.data.devices || !world.random.chance(0.5)) return;
      const forMs = Math.min(GATEWAY_SETTINGS.ackTimeoutMs + 400, endMs - world.nowMs);
      if (forMs <= 0) return;
      world.note('FAULT', `worker is not heard: ${event.data.node}, for ${forMs} ms`);
      services.sockets.mute(event.data.node, forMs);
    },
  });
}

function scheduleRestore({ world, services: { ledger } }: SimulatedCluster, withinMs: number): void {
  const backupMs = world.random.between(0, withinMs);
  world.after(backupMs, () => {
    const backup = ledger.tables.copy();
    world.after(world.random.between(0, withinMs - backupMs), () => {
      world.note('FAULT', `the ledger is restored to position ${backup.head.position}`);
      ledger.restore(backup);
    });
  });
}
