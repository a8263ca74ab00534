import { jobsNamedBy, type Cancellation, type Checked, type RelatedJob, type TaskSummary } from '#contracts';
import {
  IndexRanges,
  mapTasks,
  type PickedTask,
  pickLiveTasks,
  pickTasks,
  reject,
  statesOfLive,
  summarizeTask,
  type TaskChoice,
  tellTasks,
  unknownJob,
} from '#domain/cluster';
import type { Call, Handlers } from '../call.js';
import { TaskRecords } from '../ledger/task-records.js';
import { fitPage } from '../paging.js';
import { withBeneficiaries } from './beneficiaries.js';
import { liveJob } from './jobs.js';
import { relatedJobs } from './related-jobs.js';

/** Tasks as they were at one position. */
interface Picked {
  tasks: PickedTask[];
  /** The highest index that was looked at. */
  reach: number;
  /** Of the job, or the first of any of its tasks. */
  cancellation: Cancellation | undefined;
  records: TaskRecords;
}

async function pick(call: Call, id: string, { limit, ...rest }: TaskChoice): Promise<Picked> {
  const { readModel, ports } = call.term;
  const choice = { ...rest, limit: limit + 1 };
  const check = (all: IndexRanges): void => {
    if (choice.among?.size && !choice.among.overlaps(all))
      reject('invalid', `tasks: ${id} has none of these; it has ${tellTasks(all)}`);
  };
  let found = await call.readAt({ jobs: [id] }, (cluster) => {
    const job = liveJob(call, cluster, id);
    if (job) check(job.tasks.all);
    return job && { tasks: pickLiveTasks(job, choice), cancellation: job.cancellation };
  });
  const records = new TaskRecords(ports.store, id, call.position + 1);
  if (!found) {
    const ended = await readModel.taskStates(id, call.caller.projects);
    if (!ended) unknownJob(id);
    check(ended.all);
    found = { tasks: pickTasks(ended.states, choice), cancellation: ended.cancellation };
  }
  const tasks = found.tasks.slice(0, limit);
  const reach = found.tasks.length > limit ? (tasks.at(-1)?.index ?? 0) : Infinity;
  return { tasks, reach, cancellation: found.cancellation, records };
}

/**
 * Tasks among which are all of the choice that are on the node. Either the choice or the node's own tasks may be the
 * few, so a page of each is read, and the one that reaches further is kept.
 */
async function pickFor(node: string, call: Call, id: string, choice: TaskChoice): Promise<Picked> {
  const chosen = await pick(call, id, choice);
  if (chosen.reach === Infinity) return chosen;
  // Live attempts first: one that ends between the two reads is then seen twice, and not missed.
  const live = await call.readAt({ nodes: [node] }, (cluster) =>
    [...(cluster.nodes.get(node)?.attempts ?? [])].flatMap(({ placed }) =>
      placed.job === id ? placed.task : [],
    ),
  );
  const { from, limit } = choice;
  const stored = await call.term.ports.store.findTasksOn({ job: id, node, from, limit });
  const reach = stored[limit - 1] ?? Infinity;
  if (reach <= chosen.reach) return chosen;
  const onNode = IndexRanges.from([...stored, ...live.filter((task) => task <= reach)]);
  const picked = await pick(call, id, { ...choice, among: choice.among?.intersect(onNode) ?? onNode });
  return { ...picked, reach: Math.min(reach, picked.reach) };
}

function byTask<Attempt extends { task: number }>(attempts: Attempt[]): Map<number, Attempt> {
  return new Map(attempts.map((attempt) => [attempt.task, attempt]));
}

async function summarize(
  call: Call,
  { tasks, cancellation, records }: Picked,
): Promise<{ tasks: TaskSummary[]; related: RelatedJob[] }> {
  const cancelled = tasks.flatMap(({ index, isCancelled }) => (isCancelled ? index : []));
  const [attempts, own] = await Promise.all([
    records.latestAttempts(tasks.flatMap(({ index, live }) => (live ? [] : index))),
    records.cancellations(cancelled),
  ]);
  const cancellations = new Map(cancelled.map((index) => [index, own.get(index) ?? cancellation]));
  const related = await relatedJobs(call, [...cancellations.values()].flatMap(jobsNamedBy));
  const live = byTask(
    await withBeneficiaries(
      call,
      tasks.flatMap((task) => task.live ?? []),
    ),
  );
  const ended = byTask(await withBeneficiaries(call, [...attempts.values()]));
  const summaries = tasks.map((task) =>
    summarizeTask(
      { ...task, live: live.get(task.index) },
      { ended: ended.get(task.index), cancellation: cancellations.get(task.index) },
      related,
    ),
  );
  return { tasks: summaries, related };
}

/** `related` has the jobs that the tasks' causes mention. */
export async function listTasks(
  call: Call,
  { job, states, tasks: ranges, node, after = -1, limit }: Checked<'task.list'>,
): Promise<{ tasks: TaskSummary[]; related: RelatedJob[]; reach: number }> {
  const choice = { states, among: ranges && IndexRanges.of(ranges), from: after + 1, limit };
  const picked = await (node === undefined ? pick(call, job, choice) : pickFor(node, call, job, choice));
  const { tasks, related } = await summarize(call, picked);
  return { tasks: tasks.filter((task) => task.node === (node ?? task.node)), related, reach: picked.reach };
}

export const taskHandlers: Handlers<'task.list' | 'task.map'> = {
  async 'task.list'(filter, call) {
    const { tasks, reach } = await listTasks(call, filter);
    const page = fitPage(tasks);
    const next = page.length < tasks.length ? page.at(-1)?.index : reach;
    return { tasks: page, next: next === Infinity ? undefined : next };
  },

  async 'task.map'({ job: id, first, last }, call) {
    const live = await call.readAt({ jobs: [id] }, (cluster) => {
      const job = liveJob(call, cluster, id);
      return job && mapTasks(job.tasks.all, statesOfLive(job), first, last);
    });
    if (live) return live;
    const ended = await call.term.readModel.taskStates(id, call.caller.projects);
    if (!ended) unknownJob(id);
    return mapTasks(ended.all, ended.states, first, last);
  },
};
