import type { EndedAttempt, EndReason, EventData, JobSpec, LedgerEvent, Verdict } from '#contracts';
import { Eligibility } from '../eligibility.js';
import { taskIndexesOf, type PastJob, type PastRun, type PastTask } from '../history.js';

/** A placement that follows its cause by more than this was held up by something other than the scheduler's speed. */
const LONGEST_REACTION_MS = 2000;

const RAN_TO_ITS_END: readonly EndReason[] = ['EXITED', 'START_FAILED', 'GANG_STOPPED'];

interface PastAttempt extends Partial<
  Pick<EndedAttempt, 'reason' | 'startedAtMs' | 'endedAtMs' | 'peakMemoryBytes'>
> {
  readonly task: number;
  readonly eligibleMs: number | undefined;
  /** When the scheduler could first have placed it where it did, or else when it took over another's room. */
  claimedAtMs: number;
  releasedAtMs?: number;
}

/** Only what decides when and where it runs. Commands and environments would fill the memory. */
function outlineOf(spec: JobSpec): JobSpec {
  const { name, env, cwd, workdir, toolchain, environment, collect, output, secrets, parameters, ...rest } =
    spec;
  return { ...rest, command: [] };
}

/** How the tasks of one job went, from a real ledger's events about it. */
export class PastTasks {
  readonly job: PastJob;
  /** Those that ran. A gang is under 0. */
  private readonly tasks = new Map<number, PastTask>();
  private readonly attempts = new Map<string, PastAttempt>();
  /** Their work went on from a checkpoint, so their last run is only a part of it. */
  private readonly requeued = new Set<number>();
  private readonly eligibility: Eligibility;
  /** When a backoff, a throttle or a demand of the job last gave way. */
  private changedAtMs = 0;

  constructor(
    { job: id, project, owner, spec }: EventData<'job.submitted'>,
    submitMs: number,
    group?: string,
  ) {
    const task: PastTask = { runMs: 0, doubt: 'estimate' };
    this.job = { id, project, owner, submitMs, spec: { ...outlineOf(spec), group }, task };
    this.eligibility = new Eligibility(submitMs, !!spec.dependencies);
  }

  /** `freedAtMs` is when room last came free where the attempt goes. */
  place({ attempt, task, queuedAhead }: EventData<'attempt.placed'>, nowMs: number, freedAtMs: number): void {
    const eligibleMs = this.eligibility.of(task);
    const causeMs = Math.max(freedAtMs, this.changedAtMs, eligibleMs ?? nowMs);
    const claimedAtMs = nowMs - causeMs <= LONGEST_REACTION_MS ? Math.min(causeMs, nowMs) : nowMs;
    this.attempts.set(attempt, { task, eligibleMs, claimedAtMs: queuedAhead ? Infinity : claimedAtMs });
  }

  see(event: LedgerEvent, nowMs: number): void {
    const { type, data } = event;
    if (type === 'job.retrying' || type === 'job.updated' || type === 'attempt.ended')
      this.changedAtMs = nowMs;
    if (type === 'gang.settled') return this.settle([...this.attempts.keys()], nowMs, data.verdict);
    const attempt = 'attempt' in data && this.attempts.get(data.attempt);
    if (!attempt) return this.eligibility.see(event);
    if (type === 'attempt.started') attempt.startedAtMs = data.startedAtMs;
    if (type === 'attempt.released' || type === 'attempt.ended') attempt.releasedAtMs ??= nowMs;
    if (type !== 'attempt.ended') return;
    const { reason, endedAtMs, peakMemoryBytes } = data;
    const startedAtMs = data.startedAtMs ?? (reason === 'START_FAILED' ? nowMs : undefined);
    Object.assign(attempt, { reason, startedAtMs, endedAtMs, peakMemoryBytes });
    const successor = this.attempts.get(data.successor ?? '');
    // Its worker passed the room on before the ledger heard of the end.
    if (successor && endedAtMs !== undefined) successor.claimedAtMs = attempt.releasedAtMs = endedAtMs;
    if (data.verdict) this.settle([data.attempt], nowMs, data.verdict);
  }

  /** Call it when the job or the ledger has ended. What never ran is left with an estimate of 0. */
  close(nowMs: number): PastJob {
    const { job, tasks } = this;
    const running = [...this.attempts.keys()];
    for (const ids of job.spec.gang ? [running] : running.map((id) => [id])) this.settle(ids, nowMs);
    const [first = 0] = taskIndexesOf(job);
    job.task.eligibleMs = this.eligibility.of(first);
    if (job.spec.gang || job.spec.tasks === 1) job.task = tasks.get(first) ?? job.task;
    else job.tasks = tasks;
    return job;
  }

  /** Takes one attempt, or those of a gang. Without a verdict, they still run. */
  private settle(ids: readonly string[], nowMs: number, verdict?: Verdict): void {
    const attempts = ids.flatMap((id) => this.attempts.get(id) ?? []);
    for (const id of ids) this.attempts.delete(id);
    const started = attempts.filter(({ startedAtMs }) => startedAtMs !== undefined);
    const [first] = attempts;
    if (!first || started.length === 0) return;
    const startMs = Math.min(...started.map(({ startedAtMs = nowMs }) => startedAtMs));
    const endMs = Math.max(startMs, ...started.map((it) => it.endedAtMs ?? it.releasedAtMs ?? nowMs));
    const releasedAtMs = Math.max(endMs, ...attempts.map((it) => it.releasedAtMs ?? nowMs));
    const run = runOf(endMs - startMs, attempts, verdict);
    const before = this.tasks.get(first.task);
    const isRetried = verdict?.spends === 'retry' || verdict?.spends === 'escalation';
    if (attempts.some(({ reason }) => reason === 'REQUEUED')) this.requeued.add(first.task);
    const isWhole =
      !this.requeued.has(first.task) &&
      (verdict?.outcome === 'SUCCEEDED' || verdict?.outcome === 'FAILED') &&
      attempts.every(({ reason }) => reason && RAN_TO_ITS_END.includes(reason));
    this.tasks.set(first.task, {
      ...(isRetried ? { runMs: run.runMs } : run),
      doubt: isWhole ? undefined : 'lower-bound',
      eligibleMs: before ? before.eligibleMs : first.eligibleMs,
      startMs: before?.startMs ?? startMs,
      lastStartMs: before && startMs,
      failedRuns: isRetried ? [...(before?.failedRuns ?? []), run] : before?.failedRuns,
      overhead: { beforeMs: Math.max(0, startMs - first.claimedAtMs), afterMs: releasedAtMs - endMs },
    });
  }
}

function runOf(runMs: number, attempts: readonly PastAttempt[], verdict: Verdict | undefined): PastRun {
  if (verdict?.outcome === 'CANCELLED') return { runMs, cancelled: true };
  if (verdict?.outcome !== 'FAILED' && verdict?.spends !== 'retry' && verdict?.spends !== 'escalation')
    return { runMs };
  const killed = attempts.find(({ reason }) => reason === 'OOM');
  return killed ? { runMs, outOfMemoryBytes: killed.peakMemoryBytes ?? 0 } : { runMs, fails: true };
}
