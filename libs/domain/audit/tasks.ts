import { parseIndexes, type EventData, type EventType, type LedgerEvent, type Verdict } from '#contracts';
import { DEFAULT_RULES } from '../cluster/index.js';
import { Check } from './check.js';
import type { AuditedNode, NodeCheck } from './nodes.js';
import { TaskStates, type AuditedState } from './task-states.js';

const STATE_NAMES: Partial<Record<AuditedState, string>> = {
  absent: 'not one of its tasks',
  unsettled: 'over, with its gang unsettled',
};

const nameOf = (state: AuditedState): string => STATE_NAMES[state] ?? state;
const stateAfter = ({ outcome }: Verdict): AuditedState => (outcome === 'REQUEUED' ? 'waiting' : outcome);

const NEED_PROCESSES = new Set<EventType>([
  'attempt.pulling',
  'attempt.started',
  'attempt.stopping',
  'attempt.signalled',
  'attempt.requeued',
  'attempt.released',
  'tunnel.opened',
]);

export interface AuditedJob {
  spec: EventData<'job.submitted'>['spec'];
  position: number;
  /** Absent while all wait. */
  tasks?: TaskStates;
  cancelled: boolean;
  /** Tasks that were cancelled alone while they ran. */
  cancelling?: Set<number>;
  held?: boolean;
  project: string;
  owner: string;
  /** The attempts of a gang's latest round. */
  members?: string[];
  excluded?: Set<string>;
}

export function statesOf(job: AuditedJob): TaskStates {
  job.tasks ??= new TaskStates(job.spec);
  return job.tasks;
}

function isThrottled({ spec, tasks }: AuditedJob): boolean {
  return !!spec.maxRunning && (tasks?.count('live') ?? 0) >= spec.maxRunning;
}

export function isKeptOff({ owner, excluded }: AuditedJob, node: AuditedNode): boolean {
  return node.isClosedTo(owner) || !!excluded?.has(node.name);
}

/** A task has at most one live attempt, and one final outcome. A released attempt has no processes to act on. */
export class TaskCheck extends Check {
  /** The live ones. */
  readonly jobs = new Map<string, AuditedJob>();
  /** The settings in force. */
  rules = DEFAULT_RULES;
  private readonly live = new Map<string, EventData<'attempt.placed'>>();
  private readonly released = new Set<string>();
  private readonly requeued = new Set<string>();

  constructor(
    report: (message: string) => void,
    private readonly nodes: NodeCheck,
  ) {
    super(report);
  }

  /** Jobs that are neither held nor throttled, with a task that waits for its first attempt or another. */
  waiting(): [string, AuditedJob][] {
    const mayStart = (job: AuditedJob): boolean => !job.cancelled && !job.held && !isThrottled(job);
    return [...this.jobs].filter(([, job]) => mayStart(job) && statesOf(job).count('waiting') > 0);
  }

  graceOf({ spec }: AuditedJob): number {
    return Math.min(spec.graceMs, this.rules.maxGraceMs);
  }

  /** Whether a task that starts now may still be there when the node's maintenance begins. */
  meetsMaintenance(job: AuditedJob, { maintenanceAtMs = Infinity }: AuditedNode, nowMs: number): boolean {
    return nowMs + (job.spec.timeoutMs || Infinity) + this.graceOf(job) > maintenanceAtMs;
  }

  see(event: LedgerEvent): void {
    const { type, data, position, time } = event;
    if (type === 'rules.changed') this.rules = data;
    if (!('job' in data) || data.job === undefined) return;
    const job = this.jobs.get(data.job);
    if (type === 'job.submitted') {
      if (job) this.report(`job ${data.job} is submitted twice`);
      const { spec, project, owner } = data;
      this.jobs.set(data.job, { spec, position, tasks: undefined, cancelled: false, project, owner });
    } else if (!job) this.report(`job ${data.job} was never submitted, or has ended`);
    else if (type === 'attempt.placed') this.place(job, data, time);
    else if (type === 'attempt.ended') this.endAttempt(job, data);
    else if (type === 'gang.settled') {
      const tasks = statesOf(job);
      if (tasks.count('unsettled') < job.spec.tasks)
        this.report(`gang ${data.job} is settled before all its members have ended`);
      for (let task = 0; task < job.spec.tasks; task++) tasks.set(task, stateAfter(data.verdict));
      job.members = undefined;
    } else if (type === 'job.ended') this.endJob(job, data);
    else if ('attempt' in data) this.followAttempt(type, data);
    else this.followChange(job, event);
  }

  private followChange(job: AuditedJob, { type, data }: LedgerEvent): void {
    if (type === 'job.excluded') job.excluded = (job.excluded ?? new Set<string>()).add(data.node);
    else if (type === 'job.unexcluded') job.excluded?.delete(data.node);
    else if (type === 'job.held' || type === 'job.released') job.held = type === 'job.held';
    else if (type === 'job.updated') {
      const { demand = job.spec.demand, maxRunning = job.spec.maxRunning } = data;
      const { priority = job.spec.priority, timeoutMs = job.spec.timeoutMs } = data;
      job.spec = { ...job.spec, demand, maxRunning, priority, timeoutMs };
    } else if (type === 'job.cancelling') {
      const tasks = statesOf(job);
      job.cancelled = true;
      for (const task of tasks.in('waiting')) tasks.set(task, 'CANCELLED');
    } else if (type === 'task.cancelling') this.cancelTasks(job, data);
  }

  private cancelTasks(job: AuditedJob, data: EventData<'task.cancelling'>): void {
    const tasks = statesOf(job);
    for (const [start, end] of parseIndexes(data.tasks))
      for (let task = start; task < end; task++) {
        const state = tasks.of(task);
        if (state === 'waiting') tasks.set(task, 'CANCELLED');
        else if (state === 'live') (job.cancelling ??= new Set()).add(task);
        else return this.report(`task ${task} of job ${data.job} is cancelled while it is ${nameOf(state)}`);
      }
  }

  private followAttempt(type: EventType, { attempt, job, node }: EventData<'attempt.released'>): void {
    const placed = this.live.get(attempt);
    if (!placed) return this.report(`attempt ${attempt} is not live`);
    if (placed.job !== job || placed.node !== node)
      this.report(`${type} names attempt ${attempt} as another than was placed`);
    if (this.released.has(attempt) && NEED_PROCESSES.has(type))
      this.report(`${type} follows the release of attempt ${attempt}`);
    if (type === 'attempt.released') this.released.add(attempt);
    if (type !== 'attempt.requeued') return;
    this.requeued.add(attempt);
    if (this.jobs.get(job)?.spec.atMostOnce)
      this.report(`attempt ${attempt} is requeued, though it is at most once`);
  }

  private place(job: AuditedJob, placed: EventData<'attempt.placed'>, time: string): void {
    const { attempt, task, resources } = placed;
    const tasks = statesOf(job);
    if (job.cancelled || job.cancelling?.has(task))
      this.report(`job ${placed.job} is placed after it was cancelled`);
    else if (tasks.of(task) !== 'waiting')
      this.report(`task ${task} of job ${placed.job} is placed while it is ${nameOf(tasks.of(task))}`);
    if (job.held) this.report(`job ${placed.job} is placed while it is held`);
    if (isThrottled(job))
      this.report(`job ${placed.job} is placed past its throttle of ${job.spec.maxRunning}`);
    const node = this.nodes.byName.get(placed.node);
    if (node && isKeptOff(job, node))
      this.report(`job ${placed.job} is placed on ${node.name}, which it is kept off`);
    if (node?.maintenanceAtMs !== undefined && this.meetsMaintenance(job, node, Date.parse(time)))
      this.report(`job ${placed.job} is placed on ${node.name}, and may not end before its maintenance`);
    if (this.live.has(attempt)) this.report(`attempt ${attempt} is placed twice`);
    const { demand } = job.spec;
    if (resources.cpuMillis < demand.cpuMillis || resources.memoryBytes < demand.memoryBytes)
      this.report(`attempt ${attempt} holds less than its job asks for`);
    tasks.set(task, 'live');
    if (job.spec.gang) (job.members ??= []).push(attempt);
    this.live.set(attempt, placed);
  }

  private endAttempt({ tasks, excluded }: AuditedJob, ended: EventData<'attempt.ended'>): void {
    if (ended.reason === 'EXITED' && ended.exitCode === 0) excluded?.delete(ended.node);
    const placed = this.live.get(ended.attempt);
    if (!placed || !tasks) return this.report(`attempt ${ended.attempt} ends, but is not live`);
    if (placed.job !== ended.job || placed.task !== ended.task || placed.node !== ended.node)
      this.report(`attempt ${ended.attempt} ends as another than was placed`);
    this.live.delete(ended.attempt);
    this.released.delete(ended.attempt);
    const wasRequeued = this.requeued.delete(ended.attempt);
    if (ended.reason === 'REQUEUED' && !wasRequeued)
      this.report(`attempt ${ended.attempt} ends as requeued, but nobody asked for that`);
    if (wasRequeued && ended.reason !== 'NODE_LOST' && /SUCCEEDED|FAILED/.test(ended.verdict?.outcome ?? ''))
      this.report(`attempt ${ended.attempt} was requeued, but its task does not run again`);
    tasks.set(placed.task, ended.verdict ? stateAfter(ended.verdict) : 'unsettled');
  }

  private endJob(job: AuditedJob, { job: id, tasks: recorded }: EventData<'job.ended'>): void {
    const tasks = statesOf(job);
    const agrees =
      recorded.succeeded === tasks.count('SUCCEEDED') &&
      recorded.failed === tasks.count('FAILED') &&
      recorded.cancelled === tasks.count('CANCELLED') &&
      recorded.succeeded + recorded.failed + recorded.cancelled === job.spec.tasks;
    if (!agrees) this.report(`job ${id} ends with other outcomes than its tasks have`);
    this.jobs.delete(id);
  }
}
