import type { EventData, LedgerEvent, Verdict } from '#contracts';
import type { Check, Complain } from './check.js';

const STATES = [
  'waiting',
  'live',
  'over, with its gang unsettled',
  'SUCCEEDED',
  'FAILED',
  'CANCELLED',
] as const;
const [WAITING, LIVE, UNSETTLED] = [0, 1, 2];

export interface AuditedJob {
  spec: EventData<'job.submitted'>['spec'];
  /** An index into STATES for each task. Absent while all wait. */
  tasks?: Uint8Array;
  cancelled: boolean;
}

const stateAfter = ({ outcome }: Verdict): number =>
  outcome === 'REQUEUED' ? WAITING : STATES.indexOf(outcome);

/** A task has at most one live attempt, and one final outcome. */
export class TasksCheck implements Check {
  private readonly jobs = new Map<string, AuditedJob>();
  private readonly live = new Map<string, EventData<'attempt.placed'>>();

  /** Jobs with a task that waits for its first attempt or another. */
  *waiting(): Generator<[string, AuditedJob]> {
    for (const [id, job] of this.jobs)
      if (!job.cancelled && (job.tasks?.includes(WAITING) ?? true)) yield [id, job];
  }

  see({ type, data }: LedgerEvent, complain: Complain): void {
    if (!('job' in data)) return;
    const job = this.jobs.get(data.job);
    if (type === 'job.submitted') {
      if (job) complain(`job ${data.job} is submitted twice`);
      return void this.jobs.set(data.job, { spec: data.spec, tasks: undefined, cancelled: false });
    }
    if (!job) return complain(`job ${data.job} was never submitted, or has ended`);
    if (type === 'job.cancelling') job.cancelled = true;
    else if (type === 'attempt.placed') this.place(job, data, complain);
    else if (type === 'attempt.ended') this.endAttempt(job, data, complain);
    else if (type === 'gang.settled') {
      if (!job.tasks?.every((state) => state === UNSETTLED))
        complain(`gang ${data.job} is settled before all its members have ended`);
      job.tasks?.fill(stateAfter(data.verdict));
    } else if (type === 'job.ended') this.endJob(job, data, complain);
    else if (!this.live.has(data.attempt)) complain(`attempt ${data.attempt} is not live`);
  }

  private place(job: AuditedJob, placed: EventData<'attempt.placed'>, complain: Complain): void {
    const tasks = (job.tasks ??= new Uint8Array(job.spec.tasks));
    const state = tasks[placed.task];
    if (state !== WAITING)
      complain(
        `task ${placed.task} of job ${placed.job} is placed while it is ${STATES[state ?? -1] ?? 'not one of its tasks'}`,
      );
    if (job.cancelled) complain(`job ${placed.job} is placed after it was cancelled`);
    if (this.live.has(placed.attempt)) complain(`attempt ${placed.attempt} is placed twice`);
    const { cpuMillis, memoryBytes } = job.spec.demand;
    if (placed.resources.cpuMillis < cpuMillis || placed.resources.memoryBytes < memoryBytes)
      complain(`attempt ${placed.attempt} holds less than its job asks for`);
    tasks[placed.task] = LIVE;
    this.live.set(placed.attempt, placed);
  }

  private endAttempt({ tasks }: AuditedJob, ended: EventData<'attempt.ended'>, complain: Complain): void {
    const placed = this.live.get(ended.attempt);
    if (!placed || !tasks) return complain(`attempt ${ended.attempt} ends, but is not live`);
    if (placed.job !== ended.job || placed.task !== ended.task || placed.node !== ended.node)
      complain(`attempt ${ended.attempt} ends as another than was placed`);
    this.live.delete(ended.attempt);
    tasks[placed.task] = ended.verdict ? stateAfter(ended.verdict) : UNSETTLED;
  }

  private endJob(
    job: AuditedJob,
    { job: id, tasks: told }: EventData<'job.ended'>,
    complain: Complain,
  ): void {
    const counts = STATES.map((_, state) => (!job.tasks && state === WAITING ? job.spec.tasks : 0));
    for (const state of job.tasks ?? []) counts[state] = (counts[state] ?? 0) + 1;
    const [waiting = 0, , , succeeded, failed, cancelled = 0] = counts;
    const agrees =
      told.succeeded === succeeded &&
      told.failed === failed &&
      told.cancelled === cancelled + (job.cancelled ? waiting : 0);
    if (!agrees || told.succeeded + told.failed + told.cancelled !== job.spec.tasks)
      complain(`job ${id} ends with other outcomes than its tasks have`);
    this.jobs.delete(id);
  }
}
