// How the tasks and groups of a history first appear in an outcome, and the outcome that the log itself records.
import { isIndexed } from '#contracts';
import { amountsOfRequest } from '../cluster/index.js';
import { totalOf } from './amounts.js';
import { CapacityLog } from './fleet.js';
import {
  pastTaskOf,
  taskIndexesOf,
  type History,
  type PastGroup,
  type PastJob,
  type PastTask,
} from './history.js';
import type { Amounts, Outcome, TaskOutcome } from './outcome.js';

export type PastWork = PastJob | PastGroup;

export const isPastJob = (work: PastWork): work is PastJob => 'spec' in work;

/** In order of submission. In one instant groups come first, since jobs may run in them. */
export function arrivalsOf({ jobs, groups = [] }: History): PastWork[] {
  return [...groups, ...jobs].sort((a, b) => a.submitMs - b.submitMs);
}

export function openingOf({ period }: History, arrivals: readonly PastWork[]): number {
  return period?.sinceMs ?? arrivals[0]?.submitMs ?? 0;
}

function blankOutcome(
  kind: TaskOutcome['kind'],
  { id, project, owner, submitMs }: PastWork,
  held: Amounts,
  { startMs = Infinity, doubt }: Pick<TaskOutcome, 'startMs' | 'doubt'>,
  fromMs: number,
): TaskOutcome {
  // Spelled out, so that a million of them have one compact layout in memory.
  const outcome: TaskOutcome = {
    kind,
    job: id,
    project,
    owner,
    submitMs,
    eligibleMs: undefined,
    startMs: undefined,
    lastStartMs: undefined,
    endMs: undefined,
    held,
    doubt,
  };
  if (submitMs < fromMs) outcome.carriedIn = startMs < fromMs ? 'running' : 'waiting';
  return outcome;
}

export function outcomeOfGroup(group: PastGroup, fromMs: number): TaskOutcome {
  const doubt = group.heldMs === undefined ? 'lower-bound' : undefined;
  return blankOutcome(
    'group',
    group,
    totalOf(amountsOfRequest({ demands: group.bundles })),
    { startMs: group.startMs, doubt },
    fromMs,
  );
}

/** By index. */
export function outcomesOfJob(job: PastJob, fromMs: number): Map<number, TaskOutcome> {
  const { spec } = job;
  const held = totalOf(amountsOfRequest({ demands: [spec.demand] }), spec.gang ? spec.tasks : 1);
  const outcomes = new Map<number, TaskOutcome>();
  for (const index of taskIndexesOf(job)) {
    const outcome = blankOutcome(spec.gang ? 'gang' : 'task', job, held, pastTaskOf(job, index), fromMs);
    if (!spec.gang && isIndexed(spec)) outcome.index = index;
    if (spec.group !== undefined) outcome.inGroup = true;
    outcomes.set(index, outcome);
  }
  return outcomes;
}

/** Ends the outcome at the last end. Groups that were never removed hold their bundles until then. */
export function conclude(fromMs: number, tasks: TaskOutcome[], { steps }: CapacityLog): Outcome {
  let toMs = fromMs;
  for (const { submitMs, endMs, lastStartMs, earlier } of tasks)
    toMs = Math.max(toMs, endMs ?? lastStartMs ?? earlier?.at(-1)?.endMs ?? submitMs);
  for (const task of tasks) if (task.lastStartMs !== undefined) task.endMs ??= toMs;
  return { fromMs, toMs, tasks, capacity: steps };
}

/** What the log says happened. Of a task that ran several times it has the first start and the last attempt. */
export function recordedOutcome(history: History): Outcome {
  const arrivals = arrivalsOf(history);
  const fromMs = openingOf(history, arrivals);
  const tasks: TaskOutcome[] = [];
  const add = (outcome: TaskOutcome, past: Omit<PastTask, 'runMs'>, runMs: number | undefined): void => {
    tasks.push(outcome);
    outcome.eligibleMs = past.eligibleMs ?? outcome.submitMs;
    if (past.startMs === undefined) return void (outcome.unfinished = 'the log has no start for it');
    outcome.startMs = Math.max(fromMs, past.startMs);
    outcome.lastStartMs = past.lastStartMs ?? outcome.startMs;
    outcome.endMs = runMs === undefined ? undefined : outcome.lastStartMs + runMs;
  };
  for (const work of arrivals) {
    if (!isPastJob(work)) add(outcomeOfGroup(work, fromMs), work, work.heldMs);
    else
      for (const [index, outcome] of outcomesOfJob(work, fromMs))
        add(outcome, pastTaskOf(work, index), pastTaskOf(work, index).runMs);
  }
  const capacity = new CapacityLog(fromMs);
  const moves = history.nodes.flatMap((node) => [
    { atMs: node.joinMs ?? fromMs, node, sign: 1 as const },
    ...(node.leaveMs === undefined ? [] : [{ atMs: node.leaveMs, node, sign: -1 as const }]),
  ]);
  for (const { atMs, node, sign } of moves.sort((a, b) => a.atMs - b.atMs)) capacity.add(atMs, node, sign);
  return conclude(fromMs, tasks, capacity);
}
