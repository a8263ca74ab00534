import type { Assignment, AttemptReport } from '#contracts';
import type { Downloads } from './downloads.js';
import { launchOf } from './launch.js';
import type { EndedReport, JournalEntry, ProcessListener, TaskProcess, WorkerPorts } from './ports.js';
import { Run } from './run.js';
import type { Uploads } from './uploads.js';

export interface AttemptContext {
  ports: WorkerPorts;
  uploads: Uploads;
  downloads: Downloads;
  /** Whether devices may still be in use by processes that the ledger has given up. */
  devicesBusy(): boolean;
  /** How many attempts the worker holds. */
  holding(): number;
  report(report: AttemptReport): void;
  /** Its processes are gone, or it holds nothing any more. */
  progressed(attempt: Attempt): void;
}

/** One attempt: admitted, then running, then uploading, then finished. Any step may be skipped, none repeated. */
export class Attempt {
  state: 'admitted' | 'running' | 'uploading' | 'finished' = 'admitted';
  /** What a new connection is told. */
  latest: AttemptReport | undefined;
  /** It may have had processes. */
  journaled = false;
  private assignment: Assignment | undefined;
  private awaitsWorkdir = false;
  private run: Run | undefined;
  private result: EndedReport | undefined;

  constructor(
    private readonly context: AttemptContext,
    readonly id: string,
  ) {}

  admit(assignment: Assignment): void {
    const { ports, downloads } = this.context;
    this.assignment = assignment;
    // Once a gang is cleared, a member that cannot start costs all of them a try.
    if (assignment.phase === 'admit' && assignment.gang && !this.canJournal())
      return this.declineUnjournaled();
    if (assignment.phase === 'admit' && assignment.task === 0) void this.offerPort(ports);
    else if (assignment.phase === 'admit') this.report({ kind: 'admitted', attempt: this.id });
    if (!assignment.workdir) return this.startIfReady();
    this.awaitsWorkdir = true;
    if (assignment.phase === 'run') this.report({ kind: 'admitted', attempt: this.id });
    downloads.acquire(assignment.workdir, this.id, (problem) => {
      this.awaitsWorkdir = false;
      if (problem === undefined) this.startIfReady();
      else if (this.state === 'admitted') this.end('START_FAILED', problem);
    });
  }

  /** Goes on from where an earlier worker left it. */
  recover(entry: JournalEntry): void {
    this.journaled = true;
    if (entry.ended) return this.upload(entry.ended);
    this.follow(entry, (listener) => this.context.ports.machine.adopt(entry, listener), true);
  }

  update(assignment: Assignment): void {
    if (assignment.phase === 'stop') return this.stop(assignment.graceMs);
    this.assignment = assignment;
    this.startIfReady();
  }

  stop(graceMs: number): void {
    if (this.state === 'admitted') this.end('STOPPED');
    else this.run?.stop(graceMs);
  }

  startIfReady(): void {
    const { assignment, id: attempt } = this;
    if (this.state !== 'admitted' || assignment?.phase !== 'run' || this.awaitsWorkdir) return;
    if (assignment.devices?.length && this.context.devicesBusy())
      return this.report({ kind: 'admitted', attempt });
    const { host, journal, machine } = this.context.ports;
    const { resources, graceMs, timeoutMs } = assignment;
    const { memoryBytes } = resources;
    const entry = { attempt, memoryBytes, graceMs, timeoutMs, startedAtMs: host.clock.now() };
    // Without this record, a restarted worker would start the attempt again.
    this.journaled = journal.put(entry);
    if (this.journaled) this.follow(entry, (listener) => machine.start(launchOf(assignment), listener));
    else if (assignment.gang) this.end('LOST', 'the worker cannot write its journal');
    else this.declineUnjournaled();
  }

  /** Reports the end once the output is stored, so that whoever sees the end can read all of it. */
  finishIfUploaded(): void {
    if (this.state === 'uploading' && this.result && !this.context.uploads.isPending(this.id))
      this.finish(this.result);
  }

  /** Ends it without starting it. */
  end(reason: EndedReport['reason'], message?: string): void {
    this.finish({ kind: 'ended', attempt: this.id, reason, message });
  }

  finish(report: AttemptReport): void {
    this.close();
    this.report(report);
    this.context.progressed(this);
  }

  close(): void {
    this.state = 'finished';
    if (this.assignment?.workdir) this.context.downloads.release(this.assignment.workdir, this.id);
  }

  private canJournal(): boolean {
    const { journal, host } = this.context.ports;
    const stored = journal.put({
      attempt: this.id,
      memoryBytes: 0,
      graceMs: 0,
      startedAtMs: host.clock.now(),
    });
    journal.remove(this.id);
    return stored;
  }

  private declineUnjournaled(): void {
    this.finish({
      kind: 'declined',
      attempt: this.id,
      reason: 'task-limit',
      idle: this.context.holding() === 1,
    });
  }

  private async offerPort({ machine }: WorkerPorts): Promise<void> {
    const port = await machine.freePort();
    if (this.state !== 'admitted') return;
    if (port === undefined) this.end('START_FAILED', 'the leader of the gang found no free port');
    else this.report({ kind: 'admitted', attempt: this.id, port });
  }

  private follow(
    entry: JournalEntry,
    begin: (listener: ProcessListener) => TaskProcess,
    adopted = false,
  ): void {
    this.state = 'running';
    this.run = new Run(
      this.context.ports,
      entry,
      begin,
      {
        started: (startedAtMs) => this.report({ kind: 'started', attempt: this.id, startedAtMs }),
        output: () => this.context.uploads.poll(this.id),
        ended: (result) => this.upload(result),
      },
      adopted,
    );
  }

  private upload(result: EndedReport): void {
    this.state = 'uploading';
    this.run = undefined;
    this.result = result;
    this.context.uploads.poll(this.id);
    if (this.state === 'uploading') this.context.progressed(this);
  }

  private report(report: AttemptReport): void {
    this.latest = report;
    this.context.report(report);
  }
}
