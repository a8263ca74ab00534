import { formatDuration } from '#contracts';
import type { Cancel } from '#runtime';
import type {
  EndedReport,
  JournalEntry,
  ProcessEnd,
  ProcessListener,
  TaskProcess,
  WorkerPorts,
} from './ports.js';

export interface RunListener {
  started(startedAtMs: number): void;
  output(): void;
  /** The report is in the journal. */
  ended(report: EndedReport): void;
}

/** An attempt while it has processes: its timeout, its stopping and its result. */
export class Run {
  private readonly process: TaskProcess;
  private cancelTimeout: Cancel | undefined;
  private kill: { atMs: number; cancel: Cancel } | undefined;

  constructor(
    private readonly ports: WorkerPorts,
    private entry: JournalEntry,
    begin: (listener: ProcessListener) => TaskProcess,
    private readonly listener: RunListener,
    private readonly adopted = false,
  ) {
    this.process = begin({
      started: (atMs) => this.started(atMs),
      output: () => listener.output(),
      ended: (end) => this.ended(end),
    });
  }

  /** SIGTERM now and SIGKILL after the grace. A later call can only shorten it. */
  stop(graceMs: number, cause: 'STOPPED' | 'TIMEOUT' = 'STOPPED'): void {
    const { clock } = this.ports.host;
    const atMs = clock.elapsedMs() + graceMs;
    if (this.kill && this.kill.atMs <= atMs) return;
    const first = !this.kill;
    this.kill?.cancel();
    this.kill = { atMs, cancel: clock.after(graceMs, () => this.process.signal('SIGKILL')) };
    if (!first || !this.process.signal(graceMs > 0 ? 'SIGTERM' : 'SIGKILL') || this.entry.stopping) return;
    this.record({ stopping: cause });
  }

  private started(atMs: number | undefined): void {
    const { clock } = this.ports.host;
    // Unpacking a workdir is not the task's time.
    if (!this.adopted) this.entry = { ...this.entry, startedAtMs: atMs ?? clock.now() };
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
