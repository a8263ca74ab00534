import { formatDuration, type Assignment } from '#contracts';
import type { Cancel } from '#runtime';
import { launchOf } from './launch.js';
import type {
  EndedReport,
  JournalEntry,
  ProcessEnd,
  ProcessListener,
  TaskProcess,
  WorkerPorts,
} from './ports.js';

interface ExecutionListener {
  started(startedAtMs: number): void;
  output(): void;
  /** The report is in the journal. */
  ended(report: EndedReport): void;
}

/** An attempt while it has processes: its timeout, its stopping and its result. */
export class Execution {
  private readonly process: TaskProcess;
  private cancelTimeout: Cancel | undefined;
  private kill: { atMs: number; cancel: Cancel } | undefined;

  /** Without an assignment, it adopts the processes that an earlier worker started. */
  constructor(
    private readonly ports: WorkerPorts,
    private entry: JournalEntry,
    private readonly assignment: Assignment | undefined,
    private readonly listener: ExecutionListener,
  ) {
    const events: ProcessListener = {
      started: (atMs) => this.started(atMs),
      output: () => listener.output(),
      ended: (end) => this.ended(end),
    };
    this.process = assignment
      ? ports.machine.start(launchOf(assignment, ports.settings), events)
      : ports.machine.adopt(entry, events);
  }

  /** SIGTERM now and SIGKILL after the grace. A later call can only shorten it. */
  stop(graceMs: number, cause: 'STOPPED' | 'TIMEOUT' = 'STOPPED'): void {
    const { clock } = this.ports.host;
    const atMs = clock.elapsedMs() + graceMs;
    if (this.kill && this.kill.atMs <= atMs) return;
    const wasSignalled = this.kill !== undefined;
    this.kill?.cancel();
    this.kill = { atMs, cancel: clock.after(graceMs, () => this.process.signal('SIGKILL')) };
    if (wasSignalled) return;
    const wasAlive = this.process.signal(graceMs > 0 ? 'SIGTERM' : 'SIGKILL');
    if (wasAlive && !this.entry.stopping) this.record({ stopping: cause });
  }

  private started(atMs: number | undefined): void {
    const { clock } = this.ports.host;
    // Unpacking a workdir is not the task's time.
    if (this.assignment) this.entry = { ...this.entry, startedAtMs: atMs ?? clock.now() };
    const { timeoutMs, graceMs, startedAtMs, stopping } = this.entry;
    if (stopping) this.stop(graceMs);
    else if (timeoutMs !== undefined) {
      const leftMs = Math.min(timeoutMs, startedAtMs + timeoutMs - clock.now());
      this.cancelTimeout = clock.after(Math.max(0, leftMs), () => this.stop(graceMs, 'TIMEOUT'));
    }
    this.listener.started(startedAtMs);
  }

  private ended(end: ProcessEnd): void {
    this.cancelTimeout?.();
    this.kill?.cancel();
    const { attempt, startedAtMs, stopping, timeoutMs = 0 } = this.entry;
    const report: EndedReport = { kind: 'ended', attempt, ...end, reason: stopping ?? end.reason };
    if (end.reason !== 'START_FAILED') {
      report.startedAtMs ??= startedAtMs;
      report.endedAtMs = Math.max(report.startedAtMs, end.endedAtMs ?? this.ports.host.clock.now());
    }
    if (stopping === 'TIMEOUT') report.message = `ran past its timeout of ${formatDuration(timeoutMs)}`;
    this.record({ ended: report });
    this.listener.ended(report);
  }

  private record(change: Partial<JournalEntry>): void {
    this.entry = { ...this.entry, ...change };
    this.ports.journal.put(this.entry);
  }
}
