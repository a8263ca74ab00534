import type { Demand, JobSpec, TaskCounts, Verdict } from '#contracts';
import { demandKey } from '../../fit/index.js';
import { IndexRanges } from './index-ranges.js';

export type TaskState = Exclude<keyof TaskCounts, 'total'>;

/** What a task has been through. Kept only from its first requeue to its final outcome. */
export interface History {
  /** Attempts that may have started. */
  readonly attempts: number;
  readonly spent: Readonly<Record<NonNullable<Verdict['spends']>, number>>;
  /** The reservation after escalation. */
  readonly memoryBytes?: number;
}

/** Those waiting tasks of a job that need the same. */
export interface WaitingTasks {
  readonly demand: Demand;
  readonly indexes: IndexRanges;
}

const NO_HISTORY: History = { attempts: 0, spent: { retry: 0, loss: 0, escalation: 0 } };
const FINAL_STATES = { SUCCEEDED: 'succeeded', FAILED: 'failed', CANCELLED: 'cancelled' } as const;

/**
 * The state of each of a job's tasks, as index ranges: a million that wait are two numbers. A task that is in
 * no range is running, as is a gang's member that has ended while others have not.
 */
export class Tasks {
  waiting: WaitingTasks[] = [];
  readonly succeeded = new IndexRanges();
  readonly failed = new IndexRanges();
  readonly cancelled = new IndexRanges();
  /** When each task that waits to be retried may be placed. It is in no range meanwhile. A gang is under 0. */
  readonly backoffs = new Map<number, number>();
  /** By task. A gang has one, under 0. */
  readonly histories = new Map<number, History>();

  /** None waits until it is added. */
  constructor(private readonly spec: JobSpec) {}

  get waitingCount(): number {
    return this.waiting.reduce((sum, { indexes }) => sum + indexes.size, this.backingOffCount);
  }

  get backingOffCount(): number {
    return this.backoffs.size * (this.spec.gang ? this.spec.tasks : 1);
  }

  get isDone(): boolean {
    return this.succeeded.size + this.failed.size + this.cancelled.size === this.spec.tasks;
  }

  counts(): TaskCounts {
    const [total, waiting] = [this.spec.tasks, this.waitingCount];
    const [succeeded, failed, cancelled] = [this.succeeded.size, this.failed.size, this.cancelled.size];
    const running = total - waiting - succeeded - failed - cancelled;
    return { total, waiting, running, succeeded, failed, cancelled };
  }

  /** Undefined for an index that the job does not have. */
  stateOf(task: number): TaskState | undefined {
    if (task < 0 || task >= this.spec.tasks) return undefined;
    if (this.waiting.some(({ indexes }) => indexes.has(task))) return 'waiting';
    if (this.backoffs.has(this.spec.gang ? 0 : task)) return 'waiting';
    return Object.values(FINAL_STATES).find((state) => this[state].has(task)) ?? 'running';
  }

  historyOf(task: number): History {
    return this.histories.get(this.spec.gang ? 0 : task) ?? NO_HISTORY;
  }

  /** What the task's next attempt needs. Without escalation, the very object in the spec. */
  demandOf(task: number): Demand {
    const { memoryBytes } = this.historyOf(task);
    return memoryBytes === undefined ? this.spec.demand : { ...this.spec.demand, memoryBytes };
  }

  /** The tasks must all need the same. */
  add(state: Exclude<TaskState, 'running'>, start: number, end: number): void {
    if (state !== 'waiting') return this[state].add(start, end);
    const demand = this.demandOf(start);
    let alike = this.waiting.find((it) => it.demand === demand || demandKey(it.demand) === demandKey(demand));
    if (!alike) {
      alike = { demand, indexes: new IndexRanges() };
      this.waiting = [...this.waiting, alike];
    }
    alike.indexes.add(start, end);
  }

  start(task: number): void {
    const from = this.waiting.find(({ indexes }) => indexes.has(task));
    if (!from) throw new Error(`task ${task} is placed, but does not wait`);
    from.indexes.delete(task);
    if (from.indexes.size === 0) this.waiting = this.waiting.filter((other) => other !== from);
  }

  /** `task` is 0 for a gang, whose verdict holds for all its tasks. `ran` counts the attempt. */
  settle(task: number, { outcome, spends, memoryBytes, notBeforeMs }: Verdict, ran: boolean): void {
    const end = this.endOf(task);
    if (outcome !== 'REQUEUED') {
      this.histories.delete(task);
      return this.add(FINAL_STATES[outcome], task, end);
    }
    const before = this.historyOf(task);
    this.histories.set(task, {
      attempts: before.attempts + Number(ran),
      spent: spends ? { ...before.spent, [spends]: before.spent[spends] + 1 } : before.spent,
      memoryBytes: memoryBytes ?? before.memoryBytes,
    });
    if (notBeforeMs === undefined) this.add('waiting', task, end);
    else this.backoffs.set(task, notBeforeMs);
  }

  endBackoffs(isOver: (notBeforeMs: number) => boolean): void {
    for (const [task, notBeforeMs] of this.backoffs)
      if (isOver(notBeforeMs) && this.backoffs.delete(task)) this.add('waiting', task, this.endOf(task));
  }

  cancelWaiting(): void {
    this.endBackoffs(() => true);
    for (const { indexes } of this.waiting)
      for (const range of indexes.ranges()) this.cancelled.add(...range);
    this.waiting = [];
  }

  /** The index after the last one that shares the task's fate. */
  private endOf(task: number): number {
    return this.spec.gang ? this.spec.tasks : task + 1;
  }
}
