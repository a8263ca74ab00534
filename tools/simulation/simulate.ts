import { setImmediate } from 'node:timers/promises';
import type { LedgerEvent } from '#contracts';
import { converge, drainsDone, fleetShrunk, workDone, type Outstanding } from './checks/convergence.js';
import { ENDLESS_MS, scriptOf } from './cluster/script.js';
import { SimulatedCluster } from './cluster/simulated-cluster.js';
import { buildSite, NODES } from './scenario/site.js';
import { scheduleStorm } from './scenario/storm.js';
import { Workload } from './scenario/workload.js';
import { World } from './world/world.js';

const WORKLOAD_MS = 8000;
/** Longer than the workload, whose commands have others that follow them. */
const STORM_MS = 12_000;
/** Some seeds have time for leases to lapse, and tasks that outlast them. */
const LONG_STORM_MS = 28_000;

export interface Outcome {
  seed: number;
  failure: string | undefined;
  /** Of the ledger's last event. */
  hash: string;
  /** By what they count. */
  figures: Record<string, number>;
}

const noDrains: Outstanding = ({ witness }) =>
  NODES.flatMap((name) => (witness.cluster.nodes.get(name)?.drain ? `node ${name} is drained` : []));

async function heal(cluster: SimulatedCluster): Promise<void> {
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
    for (const node of NODES) if (state().nodes.get(node)?.drain) void client.call('node.undrain', { node });
    for (const { id: job, held } of state().jobs.values()) if (held) void client.call('job.release', { job });
    // A restore may have taken away the node type that a job waits for.
    for (const { id: job, spec } of state().jobs.values())
      if (spec.demand.selector && state().nodeTypes.size === 0) void client.call('job.cancel', { job });
  });
  world.note('HEALED', 'the fleet must shrink');
  for (const group of state().groups.keys()) void client.call('group.remove', { group });
  await converge(cluster, [drainsDone, fleetShrunk]);
}

/** One seed: a workload under faults, and then recovery. Seeds must run one at a time. */
export async function simulate(seed: number, trace?: (line: string) => void): Promise<Outcome> {
  const world = new World(seed, trace);
  const cluster = new SimulatedCluster(world);
  const unhandled = (error: unknown): void =>
    world.fail(`a rejection was not handled: ${(error as Error).stack}`);
  let storm = { faults: 0 };
  process.on('unhandledRejection', unhandled);
  try {
    await buildSite(cluster);
    const isLong = world.random.chance(0.5);
    const stormMs = isLong ? LONG_STORM_MS : STORM_MS;
    const workload = new Workload(cluster);
    workload.schedule(WORKLOAD_MS, isLong ? stormMs : undefined);
    storm = scheduleStorm(cluster, workload, stormMs);
    await world.runFor(stormMs);
    await heal(cluster);
    cluster.replies.end();
    cluster.copies.end();
    cluster.tasks.end();
  } catch (error) {
    world.fail((error as Error).stack ?? String(error));
  }
  // Node reports unhandled rejections only once its event loop turns.
  await setImmediate();
  process.off('unhandledRejection', unhandled);
  const { hash, position } = cluster.services.ledger.tables.head;
  const count = (wanted: LedgerEvent['type']): number =>
    cluster.witness.events.filter(({ type }) => type === wanted).length;
  const figures = {
    events: position,
    faults: storm.faults,
    pauses: cluster.tasks.pauses,
    resumes: cluster.tasks.resumes,
    'lost attempts': count('attempt.lost'),
    'found attempts': count('attempt.found'),
    'released attempts': count('attempt.released'),
    'outputs compared': cluster.delivery.outputs,
    'rows compared': cluster.delivery.rows,
    'reruns from results': cluster.delivery.resumptions,
    unblockings: count('job.unblocked'),
    'cancels of tasks': count('task.cancelling'),
    retries: cluster.witness.events.filter(({ type, data }) => type === 'job.submitted' && data.spec.retryOf)
      .length,
    updates: count('job.updated'),
    signals: count('attempt.signalled'),
    exclusions: count('job.excluded'),
    quarantines: count('node.quarantined'),
    'virtual seconds': world.nowMs / 1000,
  };
  return { seed, failure: world.failure, hash, figures };
}
