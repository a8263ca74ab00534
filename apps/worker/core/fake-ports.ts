import {
  type Assignment,
  type AttemptReport,
  type GatewayMessage,
  type WorkerMessage,
  workerMessage,
} from '#contracts';
import { randomId, systemClock } from '#runtime';
import { MemoryJournal } from './memory-journal.js';
import type {
  GatewaySocketListener,
  HealthCheck,
  Launch,
  OutputChunk,
  ProcessListener,
  Stop,
  TaskProcess,
  WorkerPorts,
} from './ports.js';
import { Worker } from './worker.js';

export function assigned(attempt: string, more: Partial<Assignment> = {}): Assignment {
  const task = { job: 'j', project: 'p', task: 0, tasks: 1, number: 1, node: 'w', command: ['true'] };
  return {
    attempt,
    ...task,
    resources: { cpuMillis: 1000, memoryBytes: 0 },
    phase: 'run',
    graceMs: 1000,
    gang: false,
    ...more,
  };
}

export interface FakeProcess extends ProcessListener {
  /** The first, and each renewal. */
  leaseEnds: number[];
  stops: Stop[];
  unread: OutputChunk[];
}

/** A worker whose gateway and machine a test plays by hand, under fake timers. */
export class FakePorts {
  readonly worker: Worker;
  readonly left: ReturnType<Worker['run']>;
  readonly dials: { url: string; listener: GatewaySocketListener; closed: boolean }[] = [];
  readonly launches: Launch[] = [];
  readonly processes = new Map<string, FakeProcess>();
  readonly archiveBytes = new Map<string, number>();
  freeBytes = 1000 * 2 ** 20;
  private sent: WorkerMessage[] = [];
  private position = 0;

  constructor(
    readonly journal = new MemoryJournal('journal'),
    health?: HealthCheck,
  ) {
    const quiet = (): void => undefined;
    const offer = {
      resources: { cpuMillis: 4000, memoryBytes: 2 ** 30 },
      labels: {},
      address: 'w',
      maxTasks: 3,
    };
    this.worker = new Worker({
      host: { clock: systemClock, log: { info: quiet, warn: quiet, error: quiet }, randomId },
      settings: { node: 'w', token: 't', urls: ['ws://a', 'ws://b'], offer },
      journal,
      health,
      dial: (url, listener) => {
        const dial = { url, listener, closed: false };
        this.dials.push(dial);
        return {
          send: (frame) => this.sent.push(workerMessage.parse(JSON.parse(frame))),
          close: () => (dial.closed = true),
        };
      },
      machine: this.machine(),
      archives: {
        write: (digest, { offset, data }) => this.archiveBytes.set(digest, offset + data.length),
        remove: (digest) => this.archiveBytes.delete(digest),
      },
    });
    this.left = this.worker.run();
  }

  get socket(): GatewaySocketListener | undefined {
    return this.dials.at(-1)?.listener;
  }

  say(message: GatewayMessage): void {
    this.socket?.frame(JSON.stringify(message));
  }

  welcome(...attempts: Assignment[]): void {
    this.socket?.opened();
    this.say({ type: 'welcome', connection: 'c', position: ++this.position, attempts });
  }

  change(put: Assignment[], remove: string[] = []): void {
    this.say({ type: 'change', connection: 'c', position: ++this.position, put, remove });
  }

  /** The messages of a type, or of all types, that have not been taken yet. */
  take<T extends WorkerMessage['type']>(type?: T): Extract<WorkerMessage, { type: T }>[] {
    const wanted = (message: WorkerMessage): message is Extract<WorkerMessage, { type: T }> =>
      !type || message.type === type;
    const taken = this.sent.filter(wanted);
    this.sent = this.sent.filter((message) => !wanted(message));
    return taken;
  }

  reports(): AttemptReport[] {
    return this.take('reports').flatMap(({ reports }) => reports);
  }

  private machine(): WorkerPorts['machine'] {
    const follow = (attempt: string, listener: ProcessListener, leaseEndsAtMs?: number): TaskProcess => {
      const leaseEnds = leaseEndsAtMs === undefined ? [] : [leaseEndsAtMs];
      const stops: Stop[] = [];
      this.processes.set(attempt, { ...listener, leaseEnds, stops, unread: [] });
      return { renew: (endsAtMs) => leaseEnds.push(endsAtMs), stop: (stop) => stops.push(stop) };
    };
    return {
      uptimeMs: () => performance.now(),
      freeBytes: () => this.freeBytes,
      freePort: () => Promise.resolve(4242),
      start: (launch, { leaseEndsAtMs }, listener) => {
        this.launches.push(launch);
        return follow(launch.attempt, listener, leaseEndsAtMs);
      },
      adopt: ({ attempt }, listener) => follow(attempt, listener),
      readOutput: (attempt) => this.processes.get(attempt)?.unread.shift(),
      discard: (attempt) => this.processes.delete(attempt),
    };
  }
}
