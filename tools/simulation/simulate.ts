import { setImmediate } from 'node:timers/promises';
import { type LedgerEvent, preemptionRule } from '#contracts';
import {
  CHECK_EVERY_MS,
  converge,
  drainsDone,
  fleetShrunk,
  workDone,
  type Outstanding,
} from './checks/convergence.js';
import { commandOf, ENDLESS_MS, scriptOf } from './cluster/script.js';
import { SimulatedCluster } from './cluster/simulated-cluster.js';
import { Contention, LARGE_GROUPS } from './scenario/contention.js';
import type { Shape } from './scenario/jobs.js';
import { withEnoughRoom } from './scenario/projects.js';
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
  // Only the borrowers may be in the way, since the groups' projects may have guarantees too.
  const owed = { kind: 'Project', name: 'owed', guarantee: { cpu: 8 } } as const;
  await world.finish(client.call('apply', { objects: [owed] }));
  const borrower = await submit('borrower', ENDLESS_MS, { array: 8, cpu: 3 });
  await world.runFor(CHECK_EVERY_MS);
  const job = await submit('owed', 20, world.random.pick<Shape>([{ cpu: 4 }, { gang: 2, cpu: 3 }]));
  await converge(cluster, [() => (witness.cluster.jobs.has(job) ? [`job ${job} gets no room`] : [])]);
  void client.call('job.cancel', { job: borrower, force: true });
  await converge(cluster, [drainsDone, workDone]);
}

async function heal(cluster: SimulatedCluster, isContended: boolean): Promise<void> {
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
    const contention = world.random.chance(0.5) ? new Contention(cluster) : undefined;
    if (contention) await world.finish(contention.changeProjects());
    const workload = new Workload(cluster, contention);
    workload.schedule(WORKLOAD_MS, isLong ? stormMs : undefined);
    storm = scheduleStorm(cluster, workload, stormMs);
    await world.runFor(stormMs);
    await heal(cluster, !!contention);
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
    ...Object.fromEntries(
      preemptionRule.options.map((rule) => [
        `victims by ${rule}`,
        cluster.witness.events.filter(({ type, data }) => type === 'attempt.preempted' && data.rule === rule)
          .length,
      ]),
    ),
    'preempted groups': count('group.preempted'),
    'groups that preempted': cluster.witness.events.filter(
      ({ type, data }) => type === 'group.placed' && data.preemption,
    ).length,
    'dropped preemptions': count('preemption.dropped'),
    'maintenance windows': count('node.maintenance'),
    'virtual seconds': world.nowMs / 1000,
  };
  return { seed, failure: world.failure, hash, figures };
}
