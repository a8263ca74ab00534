// What the ledger's events fold into. Only evolvers change these, in place.
import type {
  AfterPreemption,
  Cancellation,
  Condition,
  Delivery,
  Demand,
  DeviceGrant,
  Drain,
  EventData,
  ExclusionReason,
  Failure,
  GroupState,
  JobSpec,
  Labels,
  Maintenance,
  NodeOffer,
  NodeState,
  Pause,
  PlacedAttempt,
  PreemptionCause,
  Quarantine,
  Rendezvous,
  Resources,
  Results,
  Rules,
  SignalName,
  SignalTarget,
  StopReason,
  Strategy,
} from '#contracts';
import type { IndexRanges } from './jobs/index-ranges.js';
import type { Tasks } from './jobs/tasks.js';
import type { Account } from './projects/shares.js';

export interface Node {
  readonly name: string;
  offer: NodeOffer;
  /** The offer's labels and the node's name. */
  labels: Labels;
  life: 'alive' | 'dead' | 'retired';
  /** The connection that gcs registered last. */
  registration: Omit<EventData<'node.registered'>, 'node' | 'offer'>;
  /** Outlasts the worker's death and return. */
  drain: (Drain & { position: number }) | undefined;
  /** A drain that is yet to begin. It outlasts other drains too. */
  maintenance: (Maintenance & { position: number }) | undefined;
  pause: Pause | undefined;
  /** Reservations of this size and larger stay away. */
  withheldBytes: number | undefined;
  /** They outlast the worker's death and return. */
  quarantines: readonly Quarantine[];
  /** The position of the last success of any attempt on it. */
  succeededAt: number;
  /** By bundles, and by attempts that are in none. */
  readonly used: Resources;
  /** Those in bundles too. */
  readonly attempts: Set<Attempt>;
  /** How many of them are released. */
  released: number;
  /** Those of them that are queued ahead, oldest first. Absent while there are none. */
  queuedAhead: Set<Attempt> | undefined;
  /** Until then it has the only copy of some attempt's results. */
  keepsResultsUntilMs: number | undefined;
  readonly bundles: Set<Bundle>;
  /** For work that has preempted other work, and waits for it to be gone. */
  readonly kept: Set<KeptRoom>;
}

/** Where one task or bundle goes once the victims are gone. */
export type KeptRoom = EventData<'preemption.reserved'>;

/** A task, gang or group for which room is being made. It is not pending meanwhile. */
export interface Preemption {
  readonly position: number;
  readonly owner: Job | Group;
  /** 0 for a gang or group. */
  readonly task: number;
  readonly untilMs: number;
  readonly rooms: KeptRoom[];
}

/** Those of one job or group, with their tasks. */
export type Preemptions = Set<Preemption> & { readonly tasks: IndexRanges };

/** How a gang's member ended. */
export interface MemberEnding extends Failure {
  cleared: boolean;
  placedAtMs: number;
}

/** How a job has fared on one node since it last succeeded there. */
export interface Streak {
  readonly failures: number;
  /** How often it has been kept off the node, and whether it is now. */
  readonly exclusions: number;
  readonly exclusion?: { reason: ExclusionReason; untilMs: number };
}

/** What a task's attempts have left in its shipped folder so far. */
export interface TaskResults {
  /** The latest that were stored. */
  readonly stored: Results['stored'];
  /** What became of later ones. */
  readonly unstored: 'kept' | 'lost' | undefined;
  /** Those that were stored were made under the project's account, and not under the job's own. */
  readonly exposed: true | undefined;
}

/** Over those of a job's ended attempts that were measured. Pauses do not count as time. */
export interface UsageSums {
  attempts: number;
  ranMs: number;
  cpuMs: number;
  reservedCpuMs: number;
  /** Of the attempt with the highest peak. */
  memory?: { peakBytes: number; reservedBytes: number };
  /** How long those ran whose GPUs were measured, and for how much of that the GPUs were busy. */
  gpuMs: number;
  busyGpuMs: number;
  sharedGpu?: true;
  peakGpuMemoryBytes?: number;
}

/** Live jobs, by the condition that ties them to this one. */
export type Edges = Partial<Record<Condition, Set<Job>>>;

export interface Job {
  readonly id: string;
  readonly project: string;
  readonly owner: string;
  /** What the owner's token was bound to at the submission. */
  readonly unixAccount: string | undefined;
  readonly account: Account;
  /** Absent while there are none. */
  preemptions: Preemptions | undefined;
  /** An update replaces it, and so does the digest of its image. */
  spec: JobSpec;
  /** The position at which its demand last changed, if it ever did. */
  revision: number | undefined;
  /** Of its `job.submitted`: its age. */
  readonly position: number;
  readonly submittedAtMs: number;
  /** What it adds to the backlog. */
  weightBytes: number;
  held: boolean;
  /** The jobs that it depends on, and those that depend on it. One that has ended keeps its dependents. */
  parents: Edges | undefined;
  dependents: Edges | undefined;
  readonly tasks: Tasks;
  readonly attempts: Set<Attempt>;
  /** How many of them are lost. */
  lost: number;
  /** How many of them are queued ahead. */
  queuedAhead: number;
  /** The first ending that failed a task for good. */
  failure: Failure | undefined;
  /** A process of it has run somewhere. */
  hasStarted: boolean;
  /** How many of its attempts have failed. A gang's failure counts once. */
  failures: number;
  /** By node, oldest first. Absent until it first fails. */
  streaks: Map<string, Streak> | undefined;
  /** The position of its `job.cancelling`. */
  cancelPosition: number | undefined;
  cancellation: Cancellation | undefined;
  /** Of a gang's members, kept until the last one has ended. */
  endings: MemberEnding[] | undefined;
  /** By task, until it has its final outcome. Absent while there are none. */
  results: Map<number, TaskResults> | undefined;
  delivery: Delivery | undefined;
  usage: UsageSums | undefined;
  /** The first few nodes on which an attempt of it has ended. */
  ranOn: readonly string[] | undefined;
}

export interface Attempt {
  readonly id: string;
  readonly job: Job;
  readonly node: Node;
  /** Where its resources come from. Once that bundle is released, they come from the node. A released attempt has none. */
  bundle: Bundle | undefined;
  readonly placed: PlacedAttempt;
  /** Of its `attempt.placed`. */
  readonly position: number;
  readonly placedAtMs: number;
  /** The job's, if this attempt is to run under it. */
  readonly unixAccount: string | undefined;
  /** Present until the attempt is cleared to start. Most attempts need no clearing, and never have it. */
  admitByMs: number | undefined;
  admitted: { port?: number } | undefined;
  /** Present while it waits for its image, if that takes a while. */
  pullingSinceMs: number | undefined;
  readonly leaseMs: number | undefined;
  readonly backfilled: true | undefined;
  readonly preemption: AfterPreemption | undefined;
  /** Present from when it is made a victim. */
  preempted: (PreemptionCause & { killAtMs: number }) | undefined;
  /** From its node's death until it is found or ends. Only `worker`, which it ran under, can speak for it, in a later `generation`. */
  lost: { position: number; lapsesAtMs: number; worker: string; generation: number } | undefined;
  leader: Rendezvous | undefined;
  startedAtMs: number | undefined;
  stopping:
    Pick<EventData<'attempt.stopping'>, 'reason' | 'termAtMs' | 'killAtMs' | 'causePosition'> | undefined;
  /** The position at which someone asked that its task run again. */
  requeuedAt: number | undefined;
  /** The latest few that its worker is to send, oldest first. */
  signals:
    { position: number; atMs: number; signal: SignalName; to?: SignalTarget; isWarning?: true }[] | undefined;
  /** The drain or preemption that it was last warned of, when that was, and whether it has been called off since. */
  warnedOf:
    { reason: StopReason; causePosition: number; killAtMs: number; atMs: number; isOff?: true } | undefined;
  /** Its processes are gone, and it holds nothing. It is live only until its output and results are stored. */
  released: { atMs: number } | undefined;
  /** It holds nothing yet. Its worker may have started it all the same, in the room of one that is over. */
  queuedAhead: true | undefined;
  /** It was asked back while it was queued ahead. */
  recalled: true | undefined;
}

export interface Group {
  readonly name: string;
  /** A name can be used again once its group is removed; an id never is. */
  readonly id: string;
  readonly project: string;
  readonly owner: string;
  readonly account: Account;
  preemptions: Preemptions | undefined;
  /** Of its latest `group.placed`. */
  placed: { position: number; atMs: number; preemption: AfterPreemption | undefined } | undefined;
  /** The latest time that it was. */
  preempted: (PreemptionCause & { atMs: number }) | undefined;
  readonly strategy: Strategy;
  readonly priority: number;
  /** Of its `group.created`: its age. */
  readonly position: number;
  readonly createdAtMs: number;
  readonly weightBytes: number;
  state: Exclude<GroupState, 'REMOVED'>;
  /** While rescheduling: from when it may have to give way to an older group. */
  yieldAtMs: number | undefined;
  readonly bundles: Bundle[];
  /** Unfinished jobs that run inside it. */
  readonly jobs: Set<Job>;
}

export interface Bundle {
  readonly group: Group;
  readonly index: number;
  readonly demand: Demand;
  node: Node | undefined;
  devices: DeviceGrant[] | undefined;
  /** By its attempts. */
  readonly used: Resources;
  readonly attempts: Set<Attempt>;
}

export function nodeStateOf(node: Node): NodeState {
  if (node.life !== 'alive') return node.life === 'dead' ? 'DEAD' : 'RETIRED';
  return node.drain ? 'DRAINING' : 'ALIVE';
}

export function isEmpty(node: Node): boolean {
  return node.attempts.size === 0 && node.bundles.size === 0 && node.kept.size === 0;
}

export function keepsResults({ keepsResultsUntilMs = 0 }: Node, nowMs: number): boolean {
  return nowMs < keepsResultsUntilMs;
}

/** Whether nothing is lost if the machine goes. */
export function isIdle(node: Node, nowMs: number): boolean {
  return isEmpty(node) && !keepsResults(node, nowMs);
}

export function holdsRoom({ released, queuedAhead }: Attempt): boolean {
  return !released && !queuedAhead;
}

/** Whether it is shown as waiting. One that is lost may be running. */
export function waitsAhead({ queuedAhead, lost }: Attempt): boolean {
  return !!queuedAhead && !lost;
}

/** How many of the node's attempts hold resources and a task slot. */
export function runningOn(node: Node): number {
  return node.attempts.size - node.released - (node.queuedAhead?.size ?? 0);
}

export function isJob(owner: Job | Group): owner is Job {
  return 'spec' in owner;
}

export function isPreemptible(owner: Job | Group): boolean {
  return isJob(owner) && !!owner.spec.preemptible;
}

/** Whether the task was cancelled, alone or with its job. */
export function isCancelled(job: Job, task: number): boolean {
  return job.cancelPosition !== undefined || !!job.tasks.cancelling?.has(task);
}

/** Between SIGTERM and SIGKILL. */
export function graceOf(rules: Rules, { spec }: Job): number {
  return Math.min(spec.graceMs, rules.maxGraceMs);
}

/** These attempts, and the other members of their gangs. */
export function withGangs(attempts: Iterable<Attempt>): Set<Attempt> {
  const all = new Set<Attempt>();
  for (const attempt of attempts)
    if (!all.has(attempt))
      for (const member of attempt.job.spec.gang ? attempt.job.attempts : [attempt]) all.add(member);
  return all;
}

/** The position at which its task was first placed. */
export function serialOf({ job, placed, position }: Attempt): number {
  return job.tasks.historyOf(placed.task).serial ?? position;
}

/** False only while it is certain that no process exists. */
export function isCleared(attempt: Attempt): boolean {
  return attempt.admitByMs === undefined;
}

/** Whether it could be running unheard, so that its task must not be started again. */
export function isLeased(attempt: Attempt): boolean {
  return attempt.leaseMs !== undefined && isCleared(attempt);
}

/** What the node's latest worker is known by. */
export function workerOf({ registration }: Node): string {
  return registration.lock ?? registration.journal;
}

/** The fields that every later event about an attempt opens with. */
export function referenceTo({
  placed,
}: Attempt): Pick<PlacedAttempt, 'job' | 'project' | 'attempt' | 'node'> {
  return { job: placed.job, project: placed.project, attempt: placed.attempt, node: placed.node };
}

export function bundleAt(group: Group, index: number): Bundle {
  const bundle = group.bundles[index];
  if (!bundle) throw new Error(`group ${group.name} has no bundle ${index}`);
  return bundle;
}
