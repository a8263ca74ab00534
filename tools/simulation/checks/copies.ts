import type { EventData, JobSpec, LedgerEvent } from '#contracts';
import type { Task } from '../cluster/machine.js';
import type { World } from '../world/world.js';
import type { Witness } from './witness.js';

const jobOf = ({ launch }: Task): string => launch.fixedEnv.BERTH_JOB_ID ?? '';
const numberOf = ({ launch }: Task): number => Number(launch.fixedEnv.BERTH_ATTEMPT);
export const taskOf = (task: Task): string => `${jobOf(task)}/${task.launch.fixedEnv.BERTH_TASK_INDEX}`;

const describe = (task: Task): string =>
  `attempt ${numberOf(task)} of ${taskOf(task)} (${task.launch.attempt} on ${task.machine.name})`;

/**
 * Never two copies, judged by when processes really ran. The ledger supplies only what a job allows, and when it was
 * declared over. A restore excuses an attempt only if it took away an event of that very attempt.
 */
export class CopyCheck {
  private readonly jobs = new Map<string, { spec: JobSpec; started: Task[] }>();
  /** It is told last, since a second copy that follows from it says more. */
  private outlived: string | undefined;

  constructor(
    private readonly world: World,
    private readonly witness: Witness,
  ) {
    witness.listeners.push((event) => this.see(event));
  }

  started(task: Task): void {
    const job = this.jobs.get(jobOf(task));
    if (!job) return this.fail(`${describe(task)} starts, though nobody submitted its job`);
    for (const other of job.started) {
      if (this.isForgotten(other) || this.isForgotten(task)) continue;
      if (job.spec.atMostOnce && taskOf(other) === taskOf(task))
        this.fail(`the at-most-once ${describe(task)} starts after ${describe(other)}`);
      const isAgain = other.launch.attempt === task.launch.attempt;
      if (isAgain && (!other.end || !this.lacks('attempt.ended', other)))
        this.fail(`${describe(task)} was already started on ${other.machine.name}`);
    }
    job.started.push(task);
  }

  /** It has started or goes on. */
  runs(task: Task): void {
    const job = this.jobs.get(jobOf(task));
    if (!job || job.spec.allowOverlap || this.isForgotten(task)) return;
    for (const other of job.started) {
      const isRival = job.spec.gang
        ? numberOf(other) !== numberOf(task)
        : taskOf(other) === taskOf(task) && other.launch.attempt !== task.launch.attempt;
      if (!isRival || this.isForgotten(other)) continue;
      if (other.runs) this.fail(`${describe(task)} runs beside ${describe(other)}`);
      if (numberOf(other) > numberOf(task)) this.fail(`${describe(task)} runs after ${describe(other)}`);
    }
    if (!this.witness.cluster.attempts.has(task.launch.attempt)) this.noteOutlived(task);
  }

  end(): void {
    if (this.outlived) this.fail(this.outlived);
  }

  private see({ type, data }: LedgerEvent): void {
    if (type === 'job.submitted') this.jobs.set(data.job, { spec: data.spec, started: [] });
    else if (type === 'node.registered') this.checkPurged(data);
    else if (type === 'attempt.ended') {
      const job = this.jobs.get(data.job);
      const left = job?.started.find(({ runs, launch }) => runs && launch.attempt === data.attempt);
      if (left && !job?.spec.allowOverlap && !this.isForgotten(left)) this.noteOutlived(left);
    }
  }

  private noteOutlived(task: Task): void {
    this.outlived ??= `${describe(task)} ran at ${this.world.nowMs} ms, when the ledger had ended it`;
  }

  /** What the ledger did not wait for, or has forgotten, may run only until its worker's latest hello is accepted. */
  private checkPurged({ lock, generation }: EventData<'node.registered'>): void {
    for (const { started } of this.jobs.values())
      for (const task of started)
        if (
          task.runs &&
          task.machine.lock === lock &&
          task.machine.generation === generation &&
          !this.witness.cluster.attempts.has(task.launch.attempt)
        )
          this.fail(`${describe(task)} was given up, and runs though its worker is back`);
  }

  /** Whether a restore took away the permission for it to start. */
  private isForgotten(task: Task): boolean {
    return this.lacks('attempt.placed', task) || this.lacks('attempt.cleared', task);
  }

  private lacks(lostType: LedgerEvent['type'], { launch }: Task): boolean {
    return this.witness.lost.some(
      ({ type, data }) => type === lostType && 'attempt' in data && data.attempt === launch.attempt,
    );
  }

  private fail(message: string): void {
    this.world.fail(`by the tasks' own record, ${message}`);
  }
}
