import { setImmediate } from 'node:timers/promises';
import { type EventData, type EventType, preemptionRule } from '#contracts';
import { checkHistory } from './checks/history.js';
import { SimulatedCluster } from './cluster/simulated-cluster.js';
import { Contention } from './scenario/contention.js';
import { heal } from './scenario/healing.js';
import { buildSite } from './scenario/site.js';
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
    // Pulls slow all else down, so only a quarter of the seeds have images.
    const workload = new Workload(cluster, contention, seed % 8 >= 6);
    workload.schedule(WORKLOAD_MS, isLong ? stormMs : undefined);
    storm = scheduleStorm(cluster, workload, stormMs);
    await world.runFor(stormMs);
    await heal(cluster, !!contention);
    await checkHistory(cluster);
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
  const count = <T extends EventType>(
    wanted: T,
    only: (data: EventData<T>) => unknown = () => true,
  ): number =>
    cluster.witness.events.filter(({ type, data }) => type === wanted && only(data as EventData<T>)).length;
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
    'starts under an account': cluster.tasks.accounts.starts,
    'starts in images': cluster.tasks.images.starts,
    pulls: count('attempt.pulling'),
    unblockings: count('job.unblocked'),
    'cancels of tasks': count('task.cancelling'),
    retries: count('job.submitted', ({ spec }) => spec.retryOf),
    updates: count('job.updated'),
    signals: count('attempt.signalled'),
    requeues: count('attempt.requeued'),
    'attempts queued ahead': count('attempt.placed', ({ queuedAhead }) => queuedAhead),
    recalls: count('job.recalled'),
    exclusions: count('job.excluded'),
    quarantines: count('node.quarantined'),
    ...Object.fromEntries(
      preemptionRule.options.map((rule) => [
        `victims by ${rule}`,
        count('attempt.preempted', (data) => data.rule === rule),
      ]),
    ),
    'preempted groups': count('group.preempted'),
    'groups that preempted': count('group.placed', ({ preemption }) => preemption),
    backfills: count('attempt.placed', ({ backfilled }) => backfilled),
    'dropped preemptions': count('preemption.dropped'),
    'maintenance windows': count('node.maintenance'),
    'virtual seconds': world.nowMs / 1000,
  };
  return { seed, failure: world.failure, hash, figures };
}
