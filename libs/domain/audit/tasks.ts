import type { EventData, EventType, LedgerEvent } from '#contracts';
import { Check } from './check.js';
import type { AuditedNode, NodeCheck } from './nodes.js';

/** A task's state is stored as a byte, so that an array of a million takes a megabyte. */
const STATE = { waiting: 0, live: 1, unsettled: 2, SUCCEEDED: 3, FAILED: 4, CANCELLED: 5 };
const STATE_NAMES = ['waiting', 'live', 'over, with its gang unsettled', 'SUCCEEDED', 'FAILED', 'CANCELLED'];
const STATE_AFTER = { ...STATE, REQUEUED: STATE.waiting };

const NEED_PROCESSES = new Set<EventType>([
  'attempt.started',
  'attempt.stopping',
  'attempt.released',
  'tunnel.opened',
]);

export interface AuditedJob {
  spec: EventData<'job.submitted'>['spec'];
  /** The state of each task. Absent while all wait. */
  tasks?: Uint8Array;
  cancelled: boolean;
  owner: string;
  excluded?: Set<string>;
}

export function isKeptOff({ owner, excluded }: AuditedJob, node: AuditedNode): boolean {
  return node.isClosedTo(owner) || !!excluded?.has(node.name);
}

/** A task has at most one live attempt, and one final outcome. A released attempt has no processes to act on. */
export class TaskCheck extends Check {
  private readonly jobs = new Map<string, AuditedJob>();
  private readonly live = new Map<string, EventData<'attempt.placed'>>();
  private readonly released = new Set<string>();

  constructor(
    report: (message: string) => void,
    private readonly nodes: NodeCheck,
  ) {
    super(report);
  }

  /** Jobs with a task that waits for its first attempt or another. */
  waiting(): [string, AuditedJob][] {
    return [...this.jobs].filter(([, job]) => !job.cancelled && countTasks(job, STATE.waiting) > 0);
  }

  see({ type, data }: LedgerEvent): void {
    if (!('job' in data)) return;
    const job = this.jobs.get(data.job);
    if (type === 'job.submitted') {
      if (job) this.report(`job ${data.job} is submitted twice`);
      this.jobs.set(data.job, { spec: data.spec, tasks: undefined, cancelled: false, owner: data.owner });
    } else if (!job) this.report(`job ${data.job} was never submitted, or has ended`);
    else if (type === 'job.cancelling') job.cancelled = true;
    else if (type === 'job.excluded') job.excluded = (job.excluded ?? new Set<string>()).add(data.node);
    else if (type === 'job.unexcluded') job.excluded?.delete(data.node);
    else if (type === 'job.retrying') return;
    else if (type === 'attempt.placed') this.place(job, data);
    else if (type === 'attempt.ended') this.endAttempt(job, data);
    else if (type === 'gang.settled') {
      if (countTasks(job, STATE.unsettled) < job.spec.tasks)
        this.report(`gang ${data.job} is settled before all its members have ended`);
      job.tasks?.fill(STATE_AFTER[data.verdict.outcome]);
    } else if (type === 'job.ended') this.endJob(job, data);
    else if ('attempt' in data) this.followAttempt(type, data);
  }

  private followAttempt(type: EventType, { attempt, job, node }: EventData<'attempt.released'>): void {
    const placed = this.live.get(attempt);
    if (!placed) return this.report(`attempt ${attempt} is not live`);
    if (placed.job !== job || placed.node !== node)
      this.report(`${type} names attempt ${attempt} as another than was placed`);
    if (this.released.has(attempt) && NEED_PROCESSES.has(type))
      this.report(`${type} follows the release of attempt ${attempt}`);
    if (type === 'attempt.released') this.released.add(attempt);
  }

  private place(job: AuditedJob, placed: EventData<'attempt.placed'>): void {
    const { attempt, task, resources } = placed;
    job.tasks ??= new Uint8Array(job.spec.tasks);
    const state = job.tasks[task];
    if (state !== STATE.waiting) {
      const name = state === undefined ? 'not one of its tasks' : STATE_NAMES[state];
      this.report(`task ${task} of job ${placed.job} is placed while it is ${name}`);
    }
    if (job.cancelled) this.report(`job ${placed.job} is placed after it was cancelled`);
    const node = this.nodes.byName.get(placed.node);
    if (node && isKeptOff(job, node))
      this.report(`job ${placed.job} is placed on ${node.name}, which it is kept off`);
    if (this.live.has(attempt)) this.report(`attempt ${attempt} is placed twice`);
    const { demand } = job.spec;
    if (resources.cpuMillis < demand.cpuMillis || resources.memoryBytes < demand.memoryBytes)
      this.report(`attempt ${attempt} holds less than its job asks for`);
    job.tasks[task] = STATE.live;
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
    tasks[placed.task] = ended.verdict ? STATE_AFTER[ended.verdict.outcome] : STATE.unsettled;
  }

  private endJob(job: AuditedJob, { job: id, tasks: recorded }: EventData<'job.ended'>): void {
    const neverRun = job.cancelled ? countTasks(job, STATE.waiting) : 0;
    const agrees =
      recorded.succeeded === countTasks(job, STATE.SUCCEEDED) &&
      recorded.failed === countTasks(job, STATE.FAILED) &&
      recorded.cancelled === countTasks(job, STATE.CANCELLED) + neverRun &&
      recorded.succeeded + recorded.failed + recorded.cancelled === job.spec.tasks;
    if (!agrees) this.report(`job ${id} ends with other outcomes than its tasks have`);
    this.jobs.delete(id);
  }
}

function countTasks({ spec, tasks }: AuditedJob, state: number): number {
  if (!tasks) return state === STATE.waiting ? spec.tasks : 0;
  return tasks.reduce((count, each) => (each === state ? count + 1 : count), 0);
}
