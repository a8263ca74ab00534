import { indexesOf, type JobSpec } from '#contracts';

const STATES = ['absent', 'waiting', 'live', 'unsettled', 'SUCCEEDED', 'FAILED', 'CANCELLED'] as const;
export type AuditedState = (typeof STATES)[number];

const WAITING = STATES.indexOf('waiting');

/** The state of each of a job's tasks. It is a byte, so that an array of a million takes a megabyte. */
export class TaskStates {
  private readonly first: number;
  private readonly bytes: Uint8Array;
  private readonly counts = STATES.map(() => 0);

  constructor(spec: Pick<JobSpec, 'tasks' | 'indexes'>) {
    const ranges = indexesOf(spec);
    this.first = ranges[0]?.[0] ?? 0;
    this.bytes = new Uint8Array((ranges.at(-1)?.[1] ?? 0) - this.first);
    for (const [start, end] of ranges) this.bytes.fill(WAITING, start - this.first, end - this.first);
    this.counts[WAITING] = spec.tasks;
  }

  of(task: number): AuditedState {
    return STATES[this.bytes[task - this.first] ?? 0] ?? 'absent';
  }

  set(task: number, state: AuditedState): void {
    const [from = 0, to] = [this.bytes[task - this.first], STATES.indexOf(state)];
    if (from === 0) return;
    this.counts[from] = (this.counts[from] ?? 0) - 1;
    this.counts[to] = (this.counts[to] ?? 0) + 1;
    this.bytes[task - this.first] = to;
  }

  count(state: AuditedState): number {
    return this.counts[STATES.indexOf(state)] ?? 0;
  }

  *in(...states: AuditedState[]): Generator<number> {
    if (states.every((state) => this.count(state) === 0)) return;
    for (let task = this.first; task < this.first + this.bytes.length; task++)
      if (states.includes(this.of(task))) yield task;
  }
}
