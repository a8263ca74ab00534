import { indexesOf, type EventData, type Fact, type JobSpec, type NodeOffer } from '#contracts';
import { IndexRanges, reject } from '../cluster/index.js';

/** How one attempt goes, unless it is stopped or times out. */
export interface PastRun {
  runMs: number;
  /** It ends in failure, which spends a retry and matters to what depends on it. */
  fails?: true;
  /** It is killed for memory, at this peak. */
  outOfMemoryBytes?: number;
  /** It ends because somebody cancels it. */
  cancelled?: true;
}

/** What a log says of one task, or of a whole gang, and of its last attempt. The policy never sees it. */
export interface PastTask extends PastRun {
  /** Absent when it ran to its end. `lower-bound`: it was cut short, or still runs. `estimate`: it never ran. */
  doubt?: 'lower-bound' | 'estimate';
  /** When it really first started, and from when it could have, if that is later than its submission. */
  startMs?: number;
  eligibleMs?: number;
  /** Present when its last attempt was not its first. */
  lastStartMs?: number;
  /** The earlier attempts that failed through its own fault. */
  failedRuns?: PastRun[];
  /** How much longer than it ran it kept its resources from others: before its start, and after its end. */
  overhead?: { beforeMs: number; afterMs: number };
}

interface PastWork {
  /** As the log spells it. It is unique among jobs, and dependencies name it. */
  id: string;
  project: string;
  owner: string;
  submitMs: number;
}

export interface PastJob extends PastWork {
  /** Jobs that ask for the same may share one. */
  spec: JobSpec;
  /** What holds for each of its tasks that `tasks` does not list: for a single task or a gang, all there is. */
  task: PastTask;
  /** By index, for an array. */
  tasks?: Map<number, PastTask>;
}

/** Its id is unique among groups, and the specs of its jobs name it. */
export interface PastGroup
  extends PastWork, Pick<EventData<'group.created'>, 'strategy' | 'priority' | 'bundles'> {
  /** When it was really first placed, and last, if it had to give way in between. */
  startMs?: number;
  lastStartMs?: number;
  /** From its last placement until it was removed. Absent when it never was. */
  heldMs?: number;
}

/** One stay in the cluster. A node that comes back has another. */
export interface PastNode {
  name: string;
  offer: NodeOffer;
  /** Absent when it is there from the start, and to the end. */
  joinMs?: number;
  leaveMs?: number;
  /** It was let go only because it was idle, so it stays until its work has ended. */
  leavesWhenEmpty?: true;
  pricePerHour?: number;
}

/** What somebody did along the way, as the ledger has it: a hold, a cancel, a drain, an applied object, new rules. */
export interface PastChange {
  atMs: number;
  fact: Fact;
}

/** Rows of a log that were left out for one reason. */
export interface Skipped {
  reason: string;
  count: number;
  /** The first few, as `line 12` or `job 4711`. */
  examples: string[];
}

/** Either end may be open. */
export interface Period {
  sinceMs?: number;
  untilMs?: number;
}

/** What was asked of a cluster, and what it had. Times are milliseconds since 1970, or since the log's own zero. */
export interface History {
  /** In any order. Those that were submitted in one instant arrive in this order. */
  jobs: PastJob[];
  groups?: PastGroup[];
  nodes: PastNode[];
  /** In order of time. Projects are among them. */
  changes?: PastChange[];
  /** Set by `cutToPeriod`. */
  period?: Period;
  skipped: Skipped[];
  /** Sentences for the reader, on what was assumed. */
  notes: string[];
}

/** Each takes a few hundred bytes of Node's heap, which has a limit. A gang counts once. */
export const MAX_TASKS = 3_000_000;

export function countTasks({ spec }: Pick<PastJob, 'spec'>): number {
  return spec.gang ? 1 : spec.tasks;
}

export function checkTaskCount(tasks: number): void {
  if (tasks > MAX_TASKS)
    reject(
      'too-large',
      `a replay takes at most ${MAX_TASKS.toLocaleString('en')} tasks; choose a shorter period`,
    );
}

/** The index of each task of the job. A gang has one, under 0. */
export function taskIndexesOf({ spec }: Pick<PastJob, 'spec'>): Iterable<number> {
  return spec.gang || (spec.tasks === 1 && !spec.indexes) ? [0] : IndexRanges.of(indexesOf(spec));
}

export function pastTaskOf(job: PastJob, index: number): PastTask {
  return job.tasks?.get(index) ?? job.task;
}
