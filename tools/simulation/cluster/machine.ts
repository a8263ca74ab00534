import type {
  JournalEntry,
  Launch,
  Machine,
  OutputChunk,
  ProcessEnd,
  ProcessListener,
  TaskProcess,
} from '../../../apps/worker/core/index.js';
import type { Process } from '../world/process.js';
import type { World } from '../world/world.js';
import { scriptOf, type Script } from './script.js';

const OUTPUT: OutputChunk = { stream: 'stdout', data: 'aGkK' };

/** A task's process. It outlives the worker that started it. */
export interface Task {
  launch: Launch;
  script: Script;
  end?: ProcessEnd;
  tell?(): void;
}

export interface MachineObserver {
  /** `live` includes the new one. */
  started(task: Task, live: Task[]): void;
  ended(task: Task): void;
}

/** The processes and memory of one machine. */
export class SimulatedMachine {
  /** Until a worker discards them. */
  readonly tasks = new Map<string, Task>();
  /** Until then, something that is not Berth's takes nearly all memory. */
  crowdedUntilMs = 0;
  /** How long a signal may take to end a process. Inside a device's driver even SIGKILL can take seconds. */
  dyingMs: [number, ...number[]] = [1, 20, 300, 2500];

  constructor(
    private readonly world: World,
    private readonly memoryBytes: number,
    private readonly observer: MachineObserver,
  ) {}

  get live(): Task[] {
    return [...this.tasks.values()].filter(({ end }) => !end);
  }

  powerOff(): void {
    for (const task of this.live) this.end(task, { reason: 'LOST' });
    this.tasks.clear();
  }

  portFor(worker: Process): Machine {
    const read = new Set<string>();
    return {
      freeBytes: () =>
        this.world.nowMs < this.crowdedUntilMs
          ? 2 ** 20
          : this.live.reduce((free, { launch }) => Math.max(0, free - launch.memoryBytes), this.memoryBytes),
      freePort: () => new Promise((resolve) => worker.after(1, () => resolve(4242))),
      start: (launch, listener) => this.follow(worker, this.start(launch), listener),
      adopt: (entry, listener) => this.adopt(worker, entry, listener),
      readOutput: (attempt) => {
        if (read.has(attempt) || !this.tasks.get(attempt)?.script.prints) return undefined;
        read.add(attempt);
        return OUTPUT;
      },
      discard: (attempt) => {
        const task = this.tasks.get(attempt);
        if (task && !task.end) this.world.fail(`${worker.name} forgot ${attempt}, whose process lives`);
        this.tasks.delete(attempt);
      },
    };
  }

  private start(launch: Launch): Task {
    const { world } = this;
    const task: Task = { launch, script: scriptOf(launch.command) };
    const { runMs, exitCode = 0, needsBytes = 0 } = task.script;
    if (this.tasks.has(launch.attempt)) world.fail(`attempt ${launch.attempt} is started twice`);
    this.tasks.set(launch.attempt, task);
    this.observer.started(task, this.live);
    const overruns = needsBytes > launch.memoryBytes;
    world.after(world.random.between(Math.floor(runMs / 2), runMs), () =>
      this.end(
        task,
        overruns
          ? { reason: 'OOM', signal: 'SIGKILL', peakMemoryBytes: launch.memoryBytes }
          : { reason: 'EXITED', exitCode },
      ),
    );
    return task;
  }

  private adopt(worker: Process, { attempt }: JournalEntry, listener: ProcessListener): TaskProcess {
    const task = this.tasks.get(attempt);
    if (task) return this.follow(worker, task, listener);
    worker.after(0, () => listener.ended({ reason: 'LOST' }));
    return { signal: () => false };
  }

  private follow(worker: Process, task: Task, listener: ProcessListener): TaskProcess {
    const { world } = this;
    task.tell = () => worker.after(0, () => task.end && listener.ended(task.end));
    worker.after(0, () => listener.started());
    if (task.end) task.tell();
    else if (task.script.prints) worker.after(0, () => listener.output());
    return {
      signal: (signal) => {
        if (signal === 'SIGKILL' || !task.script.ignoresTerm)
          world.after(world.random.pick(this.dyingMs), () => this.end(task, { reason: 'EXITED', signal }));
        return !task.end;
      },
    };
  }

  private end(task: Task, end: ProcessEnd): void {
    if (task.end) return;
    task.end = end;
    this.observer.ended(task);
    task.tell?.();
  }
}
