// The sentences of `berth why` about an array's tasks that did not succeed: one for each cause.
import {
  counted,
  fateOf,
  formatIndexes,
  formatList,
  tellCancellation,
  tellEnding,
  type FailureGroup,
  type JobDetail,
  type NextStep,
  type RelatedJob,
  type TaskSummary,
} from '#contracts';
import { IndexRanges } from './jobs/index-ranges.js';

const SHOWN_CAUSES = 8;
const SHOWN_RANGES = 12;

type Alike = [first: TaskSummary, ...others: TaskSummary[]];

/** The largest groups, largest first. */
function groupsOf(tasks: readonly TaskSummary[], keyOf: (task: TaskSummary) => unknown): Alike[] {
  const groups = new Map<string, Alike>();
  for (const task of tasks) {
    const key = JSON.stringify(keyOf(task));
    if (!groups.get(key)?.push(task)) groups.set(key, [task]);
  }
  return [...groups.values()].sort((a, b) => b.length - a.length).slice(0, SHOWN_CAUSES);
}

function groupOf(alike: Alike, predicate: string, isEarlier = false): FailureGroup {
  const ranges = [...IndexRanges.from(alike.map(({ index }) => index)).ranges()];
  const tasks = formatIndexes(ranges, SHOWN_RANGES);
  const count = alike.length;
  const terms = tasks.split(',');
  const subject =
    ranges.length > SHOWN_RANGES
      ? `${count} tasks (${terms.join(', ')})`
      : `${count > 1 ? 'Tasks' : 'Task'} ${formatList(terms, 'and', SHOWN_RANGES)}`;
  return {
    tasks,
    count,
    summary: `${isEarlier ? `Earlier, ${subject.toLowerCase()}` : subject} ${predicate}.`,
  };
}

function tellFailure([first, ...others]: Alike): string {
  const { index, reason, signal, message, exitCode, node } = first;
  if (!reason) return 'failed';
  const ending = { reason, signal, message, exitCode: exitCode ?? undefined };
  const place = node !== null && others.every((task) => task.node === node) ? node : undefined;
  if (others.every((task) => task.message === message))
    return tellEnding({ ...ending, node: place }, others.length > 0);
  const { detail } = fateOf(ending);
  const example = detail ? ` (task ${index}: ${detail})` : '';
  return `${tellEnding({ ...ending, message: undefined, node: place }, true)}${example}`;
}

/** Messages hold each task's own figures, so they tell causes apart only where nothing else does. */
function failureKeyOf({ reason, exitCode, signal, message }: TaskSummary): unknown {
  return reason === 'EXITED' ? [exitCode, signal] : [reason, reason === 'START_FAILED' && message];
}

/** `isEarlier`: the job was cancelled afterwards, and these must not read as the cause. */
export function groupFailures(failed: readonly TaskSummary[], isEarlier = false): FailureGroup[] {
  return groupsOf(failed, failureKeyOf).map((alike) => groupOf(alike, tellFailure(alike), isEarlier));
}

/** Of the tasks that were cancelled without their job. */
export function groupCancellations(tasks: readonly TaskSummary[], known: RelatedJob[]): FailureGroup[] {
  return groupsOf(tasks, ({ cause, cancellation }) => [cause, cancellation?.partial]).flatMap((alike) => {
    const [{ cancellation }, another] = alike;
    if (!cancellation?.partial) return [];
    const why = tellCancellation(cancellation, known, !!another);
    return groupOf(alike, `${another ? 'were' : 'was'} cancelled ${why}`);
  });
}

/** The groups' sentences, and how many of `total` tasks they leave out. */
export function tellGroups(groups: readonly FailureGroup[], total: number, state: string): string[] {
  const rest = groups.reduce((left, { count }) => left - count, total);
  const more = `${counted(rest, `more ${state} task is`, `more ${state} tasks are`)} not shown here.`;
  return [...groups.map(({ summary }) => summary), ...(rest > 0 && groups.length > 0 ? [more] : [])];
}

/** What to type next. */
export function nextStepsFor(job: JobDetail, groups: readonly FailureGroup[] = []): NextStep[] {
  const { id, state, tasks, held, failure, cancellation, spec } = job;
  const task = tasks.failed > 0 && groups[0] ? parseInt(groups[0].tasks, 10) : failure?.task;
  const isSeveral = tasks.total > 1;
  const root = cancellation?.dependency?.root;
  const isOver = state === 'FAILED' || state === 'CANCELLED';
  const steps: [applies: unknown, command: string, purpose: string][] = [
    [held && !isOver, `release ${id}`, 'let it start'],
    [job.waitsFor === 'max-running', `update ${id} --max-running N`, 'let more tasks run at once'],
    [isSeveral && tasks.failed, `tasks ${id} --failed`, 'list the failed tasks'],
    [isSeveral && failure, `logs ${id} --task ${task}`, `see the output of task ${task}`],
    [!isSeveral && failure, `logs ${id}`, 'see its output'],
    [root && root.outcome !== 'SUCCEEDED', `why ${root?.job}`, 'see what went wrong there'],
    [
      // Alone, it would be cancelled again for the same cause.
      isOver && (tasks.failed > 0 || (!root && cancellation?.reason !== 'group-removed')),
      `retry ${id}`,
      isSeveral && !spec.gang ? 'run the tasks that did not succeed again' : 'run it again',
    ],
  ];
  return steps.flatMap(([applies, command, purpose]) =>
    applies ? { command: `berth ${command}`, purpose } : [],
  );
}
