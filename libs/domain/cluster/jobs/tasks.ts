import { indexesOf, type Demand, type JobSpec, type TaskCounts, type Verdict } from '#contracts';
import { demandKey } from '../../fit/index.js';
import { IndexRanges } from './index-ranges.js';

export type TaskState = Exclude<keyof TaskCounts, 'total'>;

/** The states that are kept as ranges. Blocked and cancelling tasks count as waiting and running. */
export type RangeState = Exclude<TaskState, 'running'> | 'blocked' | 'cancelling' | 'ruledOut';

/** What a task has been through. Kept only from its first requeue to its final outcome. */
export interface History {
  /** Attempts that may have started. */
  readonly attempts: number;
  readonly spent: Readonly<Record<NonNullable<Verdict['spends']>, number>>;
  /** The reservation after escalation. */
  readonly memoryBytes?: number;
  readonly wasPreempted?: true;
  /** The position of its first placement. */
  readonly serial?: number;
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
  /** Those that wait for other jobs. Absent for a job without dependencies. */
  blocked: IndexRanges | undefined;
  /** Those that were cancelled alone while they ran. */
  cancelling: IndexRanges | undefined;
  /** Those of the cancelled that were cancelled for a dependency. */
  ruledOut: IndexRanges | undefined;
  /** When each task that waits to be retried may be placed. It is in no range meanwhile. A gang is under 0. */
  readonly backoffs = new Map<number, number>();
  /** By task. A gang has one, under 0. */
  readonly histories = new Map<number, History>();

  #all: IndexRanges | undefined;

  /** None waits until it is added. */
  constructor(private spec: JobSpec) {}

  /** Every index that the job has. */
  get all(): IndexRanges {
    this.#all ??= IndexRanges.of(indexesOf(this.spec));
    return this.#all;
  }

  get waitingCount(): number {
    return this.waiting.reduce(
      (sum, { indexes }) => sum + indexes.size,
      this.backingOffCount + this.blockedCount,
    );
  }

  get blockedCount(): number {
    return this.blocked?.size ?? 0;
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
    if (!this.all.has(task)) return undefined;
    if (this.blocked?.has(task)) return 'waiting';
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
  add(state: RangeState, start: number, end: number): void {
    (state === 'waiting' ? this.waitingFor(this.demandOf(start)) : this.rangesIn(state)).add(start, end);
  }

  /** Those of the tasks that have no final outcome yet. */
  unfinished(among: IndexRanges): IndexRanges {
    return among.intersect(this.all).without(this.succeeded).without(this.failed).without(this.cancelled);
  }

  /** Without tasks, all that are blocked. */
  unblock(tasks: IndexRanges | undefined): void {
    const ready = this.blocked?.take(tasks ?? this.all);
    if (ready?.size) this.waitingFor(this.spec.demand).addAll(ready);
  }

  /** New memory replaces what tasks were raised to. */
  respecify(spec: JobSpec): void {
    const before = this.spec.demand;
    this.spec = spec;
    if (spec.demand === before) return;
    if (spec.demand.memoryBytes !== before.memoryBytes)
      for (const [task, history] of this.histories)
        this.histories.set(task, { ...history, memoryBytes: undefined });
    const { waiting } = this;
    this.waiting = [];
    for (const { indexes } of waiting) {
      const [first = 0] = indexes;
      this.waitingFor(this.demandOf(first)).addAll(indexes);
    }
  }

  start(task: number): void {
    const from = this.waiting.find(({ indexes }) => indexes.has(task));
    if (!from) throw new Error(`task ${task} is placed, but does not wait`);
    from.indexes.delete(task);
    if (from.indexes.size === 0) this.waiting = this.waiting.filter((other) => other !== from);
  }

  /** Comes before its verdict. */
  notePreempted(task: number): void {
    this.histories.set(this.spec.gang ? 0 : task, { ...this.historyOf(task), wasPreempted: true });
  }

  /** `task` is 0 for a gang, whose verdict holds for all its tasks. `ran` counts the attempt, which was placed at `position`. */
  settle(
    task: number,
    { outcome, spends, memoryBytes, notBeforeMs }: Verdict,
    ran: boolean,
    position?: number,
  ): void {
    const end = this.endOf(task);
    if (outcome !== 'REQUEUED') {
      this.histories.delete(task);
      this.cancelling?.delete(task);
      return this.add(FINAL_STATES[outcome], task, end);
    }
    const before = this.historyOf(task);
    this.histories.set(task, {
      ...before,
      serial: before.serial ?? position,
      attempts: before.attempts + Number(ran),
      spent: spends ? { ...before.spent, [spends]: before.spent[spends] + 1 } : before.spent,
      memoryBytes: memoryBytes ?? before.memoryBytes,
    });
    if (notBeforeMs === undefined) this.add('waiting', task, end);
    else this.backoffs.set(task, notBeforeMs);
  }

  endBackoffs(isOver: (notBeforeMs: number, task: number) => boolean): void {
    for (const [task, notBeforeMs] of this.backoffs)
      if (isOver(notBeforeMs, task) && this.backoffs.delete(task))
        this.add('waiting', task, this.endOf(task));
  }

  /** Those that are in no range. Of a gang, whose tasks share one state, it must be asked for all or none. */
  running(among: IndexRanges): IndexRanges {
    const idle = [this.blocked ?? new IndexRanges(), ...this.waiting.map(({ indexes }) => indexes)];
    const running = idle.reduce((rest, set) => rest.without(set), this.unfinished(among));
    if (this.backoffs.size === 0) return running;
    const isBackingOff = (task: number): boolean => this.backoffs.has(this.spec.gang ? 0 : task);
    return IndexRanges.from([...running].filter((task) => !isBackingOff(task)));
  }

  /** Comes before they are cancelled. */
  ruleOut(among = this.all): void {
    if (this.blocked) this.rangesIn('ruledOut').addAll(this.blocked.intersect(among));
  }

  /** Cancels those of the tasks that wait. */
  cancelWaiting(among = this.all): void {
    this.endBackoffs((_, task) => among.has(task));
    for (const { indexes } of this.waiting) this.cancelled.addAll(indexes.take(among));
    if (this.blocked) this.cancelled.addAll(this.blocked.take(among));
    this.waiting = this.waiting.filter(({ indexes }) => indexes.size > 0);
  }

  rangesIn(state: Exclude<RangeState, 'waiting'>): IndexRanges {
    if (state === 'blocked' || state === 'cancelling' || state === 'ruledOut')
      return (this[state] ??= new IndexRanges());
    return this[state];
  }

  private waitingFor(demand: Demand): IndexRanges {
    let alike = this.waiting.find((it) => it.demand === demand || demandKey(it.demand) === demandKey(demand));
    if (!alike) {
      alike = { demand, indexes: new IndexRanges() };
      this.waiting = [...this.waiting, alike];
    }
    return alike.indexes;
  }

  /** The index after the last one that shares the task's fate. */
  private endOf(task: number): number {
    return this.spec.gang ? this.spec.tasks : task + 1;
  }
}
