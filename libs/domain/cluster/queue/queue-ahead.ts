/**
 * Queueing ahead: a worker holds the next tasks of an array behind those that run.
 *
 * A core that a short task frees would otherwise stand idle while the end is committed, the scheduler plans, and the
 * next placement is committed too. So such tasks are placed early, as attempts that hold nothing. The attempts of one
 * job and size on one node are a queue. Whenever one that holds room lets go of it, the first that is queued takes it
 * over, in the same event. The worker does likewise as soon as the processes are gone, so the ledger only follows it.
 *
 * The ledger cannot know which of them the worker has started. So a recall only asks for them back, and room is passed
 * on to recalled attempts too, until the worker has answered for each. For the same reason they are leased, and lost
 * with their node, like any attempt. Nothing is ever given more room, so a handover needs no check.
 */
import { type EventData, type JobSpec, LIMITS, type Proposal, type Resources } from '#contracts';
import { addTo, type NodeInfo, resourcesOf } from '../../fit/index.js';
import type { Context, Decision } from '../decision.js';
import { type Attempt, holdsRoom, type Job, type Node } from '../entities.js';
import { nodeInfoOf } from '../node-info.js';
import { amountsOf } from '../projects/amounts.js';
import { excessOf } from '../projects/quotas.js';
import { Assumed } from '../projects/shares.js';
import { pendingOf } from './pending.js';
import { place, type Refusal, refusalOf } from './placement.js';

/** Of all jobs together. */
const MAX_QUEUED_ON_NODE = 1000;

/** A gang's or an at-most-once task's start needs the ledger's word. Bundles and devices are not passed on. */
export function mayQueueAhead({ tasks, gang, atMostOnce, group, image, demand }: JobSpec): boolean {
  return tasks > 1 && !gang && !atMostOnce && group === undefined && !image && !demand.gpu && !demand.claims;
}

export function takesQueue({ offer, maintenance, quarantines, kept }: Node): boolean {
  return !!offer.queuesAhead && !maintenance && quarantines.length === 0 && kept.size === 0;
}

function keyOf(job: Job, { cpuMillis, memoryBytes, custom }: Resources): string {
  return `${job.id} ${cpuMillis} ${memoryBytes}${custom ? JSON.stringify(custom) : ''}`;
}

/** Equal for those attempts on a node that can pass their room to each other. */
export function queueKeyOf({ job, placed }: Attempt): string | undefined {
  return placed.devices || placed.group !== undefined ? undefined : keyOf(job, placed.resources);
}

/** The attempts on the node that hold room which the job's next task could take over, or are queued for it. */
export function queueOf(node: Node, job: Job): Attempt[] {
  const key = keyOf(job, job.spec.demand);
  return [...node.attempts].filter((it) => it.job === job && !it.released && queueKeyOf(it) === key);
}

/** It was recalled, and its worker has yet to say whether it had started. */
function isUnanswered({ recalled, startedAtMs, released, lost }: Attempt): boolean {
  return !!recalled && startedAtMs === undefined && !released && !lost;
}

/** Whether the queue is being taken back or stopped, or its node is unheard. */
export function isClosing(queue: readonly Attempt[]): boolean {
  return queue.some((it) => isUnanswered(it) || (it.stopping ?? it.preempted ?? it.lost));
}

/** The attempt that takes over this one's room. */
export function successorOf(attempt: Attempt): Attempt | undefined {
  if (!attempt.node.queuedAhead || !holdsRoom(attempt)) return undefined;
  const key = queueKeyOf(attempt);
  for (const queued of attempt.node.queuedAhead)
    if (queued.job === attempt.job && queueKeyOf(queued) === key) return queued;
  return undefined;
}

/** The node once so many of the job's tasks have left it. */
export function withRoomOf(node: NodeInfo, job: Job, tasks: number): NodeInfo {
  const free = resourcesOf(node.free);
  for (let left = 0; left < tasks; left++) addTo(free, job.spec.demand);
  return { ...node, free, freeTasks: node.freeTasks + tasks, tenants: undefined, reportedBytes: undefined };
}

/** One that may have run before could be what took a node down, and would take its queue with it. */
export function isUntried(job: Job, task: number): boolean {
  return job.tasks.historyOf(task).attempts === 0;
}

/** The tasks must be allowed on the node as if one of the job's had just left it. */
export function* recheckQueue(
  context: Context,
  { job: id, node: name, tasks, revision }: Extract<Proposal, { kind: 'queue' }>,
): Decision<Refusal> {
  const { cluster, nowMs } = context;
  const [job, node] = [cluster.jobs.get(id), cluster.nodes.get(name)];
  const pending = job && pendingOf(cluster, job).find((it) => tasks.every((task) => it.tasks?.has(task)));
  if (!job || !pending || new Set(tasks).size < tasks.length || tasks.length > pending.count)
    return 'not-waiting';
  if (revision !== job.revision) return 'stale-demand';
  if (!mayQueueAhead(job.spec) || !tasks.every((task) => isUntried(job, task))) return 'not-eligible';
  const infoOf = (it: Node): NodeInfo => withRoomOf(nodeInfoOf(cluster.devices, it), job, 1);
  const refusal = refusalOf(cluster, pending, [{ node: name }], { startsAtMs: nowMs, infoOf });
  if (refusal || !node) return refusal;
  const queue = queueOf(node, job);
  if (!takesQueue(node) || !queue.some(holdsRoom) || isClosing(queue)) return 'no-queue';
  if (tasks.length > queueRoomOn(node)) return 'task-limit';
  const [need, without] = [amountsOf(job.spec.demand, undefined), new Assumed()];
  without.add(job.account, need, -1);
  if (excessOf(job.account, need, without)) return 'over-limit';
  for (const task of tasks) yield* place(context, job, task, [{ node: name }], { queuedAhead: true });
  return undefined;
}

/** How many more attempts may be queued there. */
export function queueRoomOn({ attempts, queuedAhead }: Node): number {
  return Math.min(MAX_QUEUED_ON_NODE - (queuedAhead?.size ?? 0), LIMITS.attemptsPerNode - attempts.size);
}

/** Asks the workers to give back those of the attempts that are queued, with the rest of their jobs' on those nodes. */
export function* recall(
  attempts: Iterable<Attempt> | undefined,
  because: EventData<'job.recalled'>['because'],
): Decision {
  for (const { job, node, queuedAhead, recalled } of attempts ?? [])
    if (queuedAhead && !recalled)
      yield { type: 'job.recalled', data: { job: job.id, project: job.project, node: node.name, because } };
}

export function awaitsRecall({ attempts }: Node): boolean {
  return [...attempts].some(isUnanswered);
}
