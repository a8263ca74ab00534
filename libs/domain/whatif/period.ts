import { tasksOf } from '#contracts';
import { IndexRanges, reject } from '../cluster/index.js';
import { pastTaskOf, taskIndexesOf } from './history.js';
import type { History, PastChange, PastGroup, PastJob, PastTask, Period } from './history.js';

/** What is left of the task at that time, if anything. One whose start the log lacks is left only if it never ran. */
function restOfTask(task: PastTask, sinceMs: number): PastTask | undefined {
  const { startMs, lastStartMs = startMs, runMs, overhead } = task;
  if (lastStartMs === undefined) return task.doubt === 'estimate' ? task : undefined;
  if (lastStartMs + runMs <= sinceMs && lastStartMs < sinceMs) return undefined;
  if ((startMs ?? 0) >= sinceMs) return task;
  const rest = { ...task, startMs: lastStartMs, lastStartMs: undefined, failedRuns: undefined };
  if (lastStartMs >= sinceMs) return { ...rest, eligibleMs: sinceMs };
  return {
    ...rest,
    runMs: lastStartMs + runMs - sinceMs,
    overhead: overhead && { ...overhead, beforeMs: 0 },
  };
}

function restOfJob(job: PastJob, sinceMs: number, cancelled: IndexRanges | 'all' | undefined): PastJob[] {
  const tasks = new Map<number, PastTask>();
  for (const index of taskIndexesOf(job)) {
    const rest = restOfTask(pastTaskOf(job, index), sinceMs);
    const isRunning = (rest?.startMs ?? Infinity) < sinceMs;
    if (rest && (isRunning || !(cancelled === 'all' || cancelled?.has(index)))) tasks.set(index, rest);
  }
  const [task] = tasks.values();
  if (!task) return [];
  const { spec } = job;
  if (!spec.gang && (spec.tasks > 1 || spec.indexes))
    return [{ ...job, spec: { ...spec, ...tasksOf([...IndexRanges.from(tasks.keys()).ranges()]) }, tasks }];
  // Reservations count on when what runs must end.
  const ranMs = job.task.runMs - task.runMs;
  const timeoutMs = spec.timeoutMs && Math.max(1, spec.timeoutMs - ranMs);
  return [{ ...job, spec: { ...spec, timeoutMs }, task, tasks: undefined }];
}

function restOfGroup(group: PastGroup, sinceMs: number): PastGroup[] {
  const { heldMs } = group;
  const startMs = group.lastStartMs ?? group.startMs ?? Infinity;
  if (heldMs === undefined || startMs >= sinceMs) return [group];
  return startMs + heldMs > sinceMs
    ? [{ ...group, lastStartMs: undefined, heldMs: startMs + heldMs - sinceMs }]
    : [];
}

function cancelledBy(earlier: readonly PastChange[]): Map<string, IndexRanges | 'all'> {
  const cancelled = new Map<string, IndexRanges | 'all'>();
  for (const { fact } of earlier) {
    if (fact.type === 'job.cancelling') cancelled.set(fact.data.job, 'all');
    if (fact.type !== 'task.cancelling') continue;
    const known = cancelled.get(fact.data.job) ?? new IndexRanges();
    if (known !== 'all') known.addAll(IndexRanges.parse(fact.data.tasks).without(known));
    cancelled.set(fact.data.job, known);
  }
  return cancelled;
}

/** A drain that was lifted before the period would otherwise stop what runs when it opens. */
function withoutLiftedDrains(earlier: readonly PastChange[]): PastChange[] {
  const lifted = new Set<string>();
  const standing = earlier.toReversed().filter(({ fact: { type, data } }) => {
    if (type === 'node.undrained') lifted.add(`node.draining ${data.node}`);
    if (type === 'node.undrained' && !data.keepsMaintenance) lifted.add(`node.maintenance ${data.node}`);
    return !('node' in data && lifted.has(`${type} ${data.node}`));
  });
  return standing.reverse();
}

/** If not, a period that opened then would count added nodes as idle, and charge for them, before there was a cluster. */
function hadBegun({ jobs, groups = [], nodes }: History, atMs: number): boolean {
  const isEarlier = ({ submitMs }: PastJob | PastGroup): boolean => submitMs <= atMs;
  return (
    jobs.some(isEarlier) || groups.some(isEarlier) || nodes.some(({ joinMs = Infinity }) => joinMs <= atMs)
  );
}

/**
 * The work that was submitted in the period, and what was left of earlier work when it opened. All of it is replayed
 * to its end, so what the fleet and the users did after the period stays.
 */
export function cutToPeriod(history: History, period: Period): History {
  const { sinceMs = -Infinity, untilMs = Infinity } = period;
  if (sinceMs >= untilMs) reject('invalid', 'the period must begin before it ends');
  const { changes = [], groups = [] } = history;
  const earlier = changes.filter(({ atMs }) => atMs < sinceMs);
  const cancelled = cancelledBy(earlier);
  const removed = new Set(
    earlier.flatMap(({ fact }) => (fact.type === 'group.removed' ? fact.data.group : [])),
  );
  const keep = <Work extends PastJob | PastGroup>(all: Work[], restOf: (work: Work) => Work[]): Work[] =>
    all.flatMap((work) => (work.submitMs >= untilMs ? [] : work.submitMs < sinceMs ? restOf(work) : [work]));
  return {
    ...history,
    period: hadBegun(history, sinceMs) ? period : { untilMs: period.untilMs },
    jobs: keep(history.jobs, (job) => restOfJob(job, sinceMs, cancelled.get(job.id))),
    groups: keep(groups, (group) => (removed.has(group.id) ? [] : restOfGroup(group, sinceMs))),
    nodes: history.nodes.filter(({ leaveMs = Infinity }) => leaveMs > sinceMs),
    changes: withoutLiftedDrains(earlier).concat(changes.slice(earlier.length)),
  };
}
