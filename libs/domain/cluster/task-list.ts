// A page of a job's tasks. States come from index ranges, so nothing here visits a task that is not on the page.
import {
  jobState,
  tellCancellation,
  tellEnding,
  type Cancellation,
  type EndedAttemptSummary,
  type JobState,
  type LiveAttemptSummary,
  type RelatedJob,
  type TaskSummary,
} from '#contracts';
import { isCancelled, type Job, waitsAhead } from './entities.js';
import { tellProgress } from './explain.js';
import { IndexRanges } from './jobs/index-ranges.js';
import type { JobOutcomes } from './jobs/parents.js';
import { isSuccess } from './jobs/verdict.js';
import { allowanceOf } from './queue/pending.js';
import { summarizeAttempt } from './summaries.js';

/** The sets of tasks that are in each state. */
export type TaskStates = Partial<Record<JobState, readonly IndexRanges[]>>;

export interface TaskChoice {
  states?: readonly JobState[];
  among?: IndexRanges;
  /** The lowest index. */
  from: number;
  limit: number;
}

/** What the state says of a task. Its ended attempts and its own cancellation are in the read model. */
export interface PickedTask extends Pick<TaskSummary, 'index' | 'state' | 'waitsFor'> {
  live?: LiveAttemptSummary;
  /** It was cancelled, or is being stopped for that. */
  isCancelled: boolean;
  /** A preemption is making room for it. */
  hasRoomComing?: boolean;
}

export function statesOfEnded({ all, failed, cancelled }: JobOutcomes['tasks']): TaskStates {
  return { SUCCEEDED: [all.without(failed).without(cancelled)], FAILED: [failed], CANCELLED: [cancelled] };
}

export function statesOfLive({ spec, tasks, attempts }: Job): TaskStates {
  // A gang's members share one state, also those that have already ended.
  const setOf = (indexes: number[]): IndexRanges =>
    spec.gang && indexes.length > 0 ? tasks.all : IndexRanges.from(indexes);
  const placed = (isWaiting: boolean): IndexRanges =>
    setOf([...attempts].flatMap((it) => (waitsAhead(it) === isWaiting ? it.placed.task : [])));
  const waiting = tasks.waiting.map(({ indexes }) => indexes);
  return {
    PENDING: [
      ...waiting,
      tasks.blocked ?? new IndexRanges(),
      setOf([...tasks.backoffs.keys()]),
      placed(true),
    ],
    RUNNING: [placed(false)],
    SUCCEEDED: [tasks.succeeded],
    FAILED: [tasks.failed],
    CANCELLED: [tasks.cancelled],
  };
}

function firstIn(set: IndexRanges, { among, from, limit }: TaskChoice): number[] {
  const found: number[] = [];
  for (const wanted of among?.ranges(from) ?? [[from, Infinity] as const])
    for (const [start, end] of set.ranges(...wanted))
      for (let index = start; index < end; index++) if (found.push(index) === limit) return found;
  return found;
}

/** By index. */
export function pickTasks(sets: TaskStates, choice: TaskChoice): PickedTask[] {
  return jobState.options
    .filter((state) => choice.states?.includes(state) ?? true)
    .flatMap((state) =>
      (sets[state] ?? [])
        .flatMap((set) => firstIn(set, choice))
        .map((index) => ({ index, state, isCancelled: state === 'CANCELLED' })),
    )
    .sort((a, b) => a.index - b.index)
    .slice(0, choice.limit);
}

function waitOf(job: Job, index: number): TaskSummary['waitsFor'] {
  if (job.held) return 'release';
  if (job.tasks.blocked?.has(index)) return 'dependencies';
  if (job.tasks.backoffs.has(job.spec.gang ? 0 : index)) return 'backoff';
  return allowanceOf(job) === 0 ? 'max-running' : 'room';
}

export function pickLiveTasks(job: Job, choice: TaskChoice): PickedTask[] {
  const picked = new Map(pickTasks(statesOfLive(job), choice).map((task) => [task.index, task]));
  for (const attempt of job.attempts) {
    const task = picked.get(attempt.placed.task);
    if (task) task.live = summarizeAttempt(attempt);
  }
  for (const { task: index } of job.preemptions ?? [])
    for (const task of job.spec.gang ? picked.values() : [picked.get(index)])
      if (task) task.hasRoomComing = true;
  for (const task of picked.values()) {
    if (task.state === 'PENDING')
      task.waitsFor = (task.hasRoomComing ?? task.live) ? 'room' : waitOf(job, task.index);
    if (task.state === 'RUNNING') task.isCancelled = isCancelled(job, task.index);
  }
  return [...picked.values()];
}

const WAITS: Record<NonNullable<TaskSummary['waitsFor']>, string> = {
  release: 'is held',
  dependencies: 'waits for its dependencies',
  'max-running': 'waits for its turn (--max-running)',
  backoff: 'waits to be retried',
  room: 'waits for a node',
};

interface Past {
  /** Its latest ended attempt. */
  ended?: Omit<EndedAttemptSummary, 'position' | 'recordedAtMs'>;
  cancellation?: Cancellation;
}

function causeOf(task: PickedTask, { ended, cancellation }: Past, known: RelatedJob[]): string | undefined {
  const { state, waitsFor, live } = task;
  if (task.isCancelled) {
    const why = cancellation ? ` ${tellCancellation(cancellation, known)}` : '';
    return `${state === 'RUNNING' ? 'is being' : 'was'} cancelled${why}`;
  }
  if (live) return tellProgress(live);
  const ending = ended && tellEnding({ ...ended, node: undefined });
  const wait = task.hasRoomComing ? 'waits for preempted work to stop' : waitsFor && WAITS[waitsFor];
  if (wait) return `${wait}${ending ? `; its last attempt ${ending}` : ''}`;
  if (!ended || state === 'SUCCEEDED') return undefined;
  if (state === 'RUNNING') return `waits for the rest of its gang; it ${ending}`;
  return isSuccess(ended) ? `${ending}, but its gang failed` : ending;
}

/** `known` has the names of the jobs that its cancellation mentions. */
export function summarizeTask(task: PickedTask, past: Past, known: RelatedJob[]): TaskSummary {
  const { index, state, waitsFor, live } = task;
  const latest = live ?? past.ended;
  const ended = live ? undefined : past.ended;
  return {
    index,
    state,
    exitCode: ended?.exitCode ?? null,
    node: latest?.node ?? null,
    address: live?.address,
    serial: live?.serial,
    lapsesAtMs: live?.released ? undefined : live?.lapsesAtMs,
    attempts: latest?.number ?? 0,
    reason: ended?.reason,
    signal: ended?.signal,
    message: ended?.message,
    startedAtMs: latest?.startedAtMs,
    endedAtMs: ended?.endedAtMs,
    pausedMs: ended?.pausedMs,
    cpuMs: ended?.cpuMs,
    peakMemoryBytes: ended?.peakMemoryBytes,
    results: ended?.results,
    waitsFor,
    cancellation: past.cancellation,
    preempted: latest?.preempted && { rule: latest.preempted.rule, madeRoomFor: latest.madeRoomFor },
    cause: causeOf(task, past, known),
  };
}
