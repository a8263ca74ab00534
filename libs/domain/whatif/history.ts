import type { EventData, Fact, JobSpec, NodeOffer } from '#contracts';

/** What a log says of one task, or of a whole gang. The policy never sees it. */
export interface PastTask {
  /** How long it runs once started, unless it is stopped or times out. */
  runMs: number;
  /** Absent when it ran to its end. `lower-bound`: it was cut short, or still runs. `estimate`: it never ran. */
  doubt?: 'lower-bound' | 'estimate';
  /** When it really first started, and from when it could have, if that is later than its submission. */
  startMs?: number;
  eligibleMs?: number;
  /** It ends in failure, which matters to what depends on it. */
  fails?: true;
  /** How long each earlier attempt ran, of those that failed and spent a retry. */
  failedRunsMs?: number[];
  /** How much longer than it ran it held its resources: from placement to start, and from end to release. */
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

/** Its id is its name, which a later group may have again. */
export interface PastGroup
  extends PastWork, Pick<EventData<'group.created'>, 'strategy' | 'priority' | 'bundles'> {
  /** When it was really placed. */
  startMs?: number;
  /** From then until it was removed. Absent when it never was. */
  heldMs?: number;
}

/** One stay in the cluster. A node that comes back has another. */
export interface PastNode {
  name: string;
  offer: NodeOffer;
  /** Absent when it is there from the start, and to the end. */
  joinMs?: number;
  leaveMs?: number;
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
