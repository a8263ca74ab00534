import {
  rowOf,
  termTimeAfterWarning,
  type Assignment,
  type AttemptReport,
  type Row,
  type Warning,
} from '#contracts';
import { causeOf } from './cause.js';
import { Delivery } from './delivery.js';
import { Execution } from './execution.js';
import { ImagePreparation, NoRoomForImage, type TagResolver } from './image-preparation.js';
import { launchOf } from './launch.js';
import type { Leases } from './leases.js';
import type { OutputUploader } from './output-uploader.js';
import type { EndedEntry, EndedReport, JournalEntry, Stop, Terms, WorkerPorts } from './ports.js';

export interface AttemptContext {
  ports: WorkerPorts;
  uploader: OutputUploader;
  leases: Leases;
  resolver: TagResolver;
  /** Whether devices may still be in use by processes that the ledger has given up. */
  devicesBusy(): boolean;
  /** Whether the worker cannot keep projects apart, and processes of another one may still be there. */
  runsOtherProject(project: string): boolean;
  /** How many attempts the worker holds. */
  holding(): number;
  /** Whether it is queued ahead, and its turn has not come. */
  awaitsTurn(attempt: Attempt): boolean;
  report(report: AttemptReport): void;
  /** Its processes are gone, or it holds nothing any more. */
  progressed(attempt: Attempt): void;
  /** Its processes are gone, and its output or results take a while. */
  uploadsSlowly(attempt: Attempt): void;
  /** Results are on their way. */
  delivering(): void;
}

const hasDownloads = ({ workdir, environment }: Assignment): boolean => !!(workdir ?? environment);

export function isAskedBack({ recalled, queuedAhead, phase }: Assignment): boolean {
  return !!recalled || (!!queuedAhead && phase === 'stop');
}

/** One attempt: admitted, then running, then uploading, then finished. Any step may be skipped, none repeated. */
export class Attempt {
  state: 'admitted' | 'running' | 'uploading' | 'finished' = 'admitted';
  /** What a new connection is told. */
  latest: AttemptReport | undefined;
  /** It may have had processes. */
  journaled = false;
  /** The machine may hold downloads for it. */
  fetched = false;
  leaseMs: number | undefined;
  /** Unknown for one that was adopted, until the cluster lists it. */
  project: string | undefined;
  /** Attempts with the same key pass their room to each other. */
  queue: string | undefined;
  /** The ledger has given it up, or may have been told that it holds nothing any more. */
  private hasLostRoom = false;
  private graceMs = 0;
  private warning: Warning | undefined;
  /** The stop that the worker's own drain has set for it. */
  private drainStop: Stop | undefined;
  private assignment: Assignment | undefined;
  private row: Row | undefined;
  /** The cluster has listed it to this worker. Until then nothing is sent for it: the folder may be a copy. */
  private desired = false;
  private fetching: AbortController | undefined;
  private image: ImagePreparation | undefined;
  private execution: Execution | undefined;
  private delivery: Delivery | undefined;

  constructor(
    private readonly context: AttemptContext,
    readonly id: string,
  ) {}

  get isActive(): boolean {
    return this.state === 'admitted' || this.state === 'running';
  }

  /** Its processes were seen to end, and were not merely missed. */
  get isCompleted(): boolean {
    return this.delivery?.isCompleted ?? false;
  }

  /** Whether the ledger has room set aside for it, as far as the worker has heard. */
  get hasRoom(): boolean {
    return !!this.assignment && !this.assignment?.queuedAhead && !this.hasLostRoom;
  }

  get hasSucceeded(): boolean {
    return this.delivery?.hasSucceeded ?? false;
  }

  get memoryBytes(): number {
    return this.assignment?.resources.memoryBytes ?? 0;
  }

  get keepsResults(): boolean {
    return this.assignment?.workdir !== undefined && this.assignment.collect?.length !== 0;
  }

  admit(assignment: Assignment): void {
    this.desired = true;
    this.project = assignment.project;
    this.queue = assignment.queue;
    this.assignment = assignment;
    this.takeTerms(assignment);
    if (assignment.phase === 'admit') {
      // Once a gang is cleared, a member that cannot start costs all of them a try.
      if (assignment.gang && !this.canJournal()) return this.declineUnjournaled();
      if (!assignment.image) this.acknowledge(assignment);
    }
    this.prepareImage(assignment);
    if (!hasDownloads(assignment) && !assignment.parameters) return this.startIfReady();
    if (assignment.phase === 'run' && !assignment.queuedAhead)
      this.report({ kind: 'admitted', attempt: this.id });
    void this.fetch(assignment);
  }

  /** Goes on from where an earlier worker left it. */
  recover(entry: JournalEntry): void {
    this.journaled = true;
    this.hasLostRoom = !!entry.ended;
    if (entry.ended) return this.upload({ ...entry, ended: entry.ended });
    this.takeTerms(entry);
    this.execute(entry);
  }

  /** For one that may have been started before, and so must not be started now. */
  endAsLost(): void {
    const message = 'the worker may have started it before, and has no record of how it ended';
    const entry = this.emptyEntry({ kind: 'ended', attempt: this.id, reason: 'LOST', message });
    this.context.ports.journal.put(entry);
    this.desired = true;
    this.recover(entry);
  }

  update(assignment: Assignment): void {
    this.project = assignment.project;
    this.queue = assignment.queue;
    if (this.state === 'admitted' && isAskedBack(assignment)) return this.giveBack();
    if (!this.desired) {
      this.desired = true;
      this.send();
    }
    this.execution?.update(assignment);
    if (assignment.phase === 'stop') return this.stop(assignment.graceMs, assignment.termInMs);
    this.assignment = assignment;
    this.takeTerms(assignment);
    this.prepareImage(assignment);
    this.startIfReady();
  }

  /** The cluster has confirmed the node. */
  renew(): void {
    if (this.leaseMs === undefined) return;
    if (this.execution) this.execution.renew(this.context.leases.confirmedAtMs, this.leaseMs);
    else this.startIfReady();
  }

  stop(killInMs: number, termInMs = 0): void {
    if (this.state === 'admitted') return this.end('STOPPED');
    const nowMs = this.context.ports.machine.uptimeMs();
    this.execution?.stop({ termAtMs: nowMs + termInMs, killAtMs: nowMs + killInMs });
  }

  /** Has it gone by the deadline, after its own grace or this one, whichever is longer. */
  stopBy(deadlineAtMs: number, graceMs: number): void {
    const { warning } = this;
    const stop: Stop = { termAtMs: deadlineAtMs - Math.max(graceMs, this.graceMs), killAtMs: deadlineAtMs };
    if (warning) {
      stop.warnAtMs = Math.max(this.context.ports.machine.uptimeMs(), stop.termAtMs - warning.beforeMs);
      stop.termAtMs = termTimeAfterWarning(warning, stop.warnAtMs, stop);
    }
    this.drainStop = stop;
    this.execution?.stop(this.drainStop);
  }

  startIfReady(): void {
    const { assignment, leaseMs, id: attempt } = this;
    if (this.state !== 'admitted' || assignment?.phase !== 'run' || this.fetching) return;
    if (this.context.awaitsTurn(this)) return;
    if (assignment.image && !this.image?.isReady) return;
    if (assignment.devices?.length && this.context.devicesBusy()) return this.reportWaiting();
    if (this.context.runsOtherProject(assignment.project)) return this.reportWaiting();
    if (leaseMs !== undefined && !this.context.leases.allowsStart(leaseMs)) return this.reportWaiting();
    const { host, journal } = this.context.ports;
    const { resources, graceMs, timeoutMs, warning } = assignment;
    const { memoryBytes } = resources;
    const entry = {
      attempt,
      memoryBytes,
      graceMs,
      timeoutMs,
      warning,
      leaseMs,
      imageDigest: assignment.image?.digest,
      startedAtMs: host.clock.now(),
    };
    // Without this record, a restarted worker would start the attempt again.
    this.journaled = journal.put(entry);
    if (this.journaled) this.execute(entry, assignment);
    else if (assignment.gang) this.end('LOST', 'the worker cannot write its journal');
    else this.declineUnjournaled();
  }

  /** Reports the end once output and results are stored, so that whoever sees the end can read all of them. */
  finishIfUploaded(): void {
    this.delivery?.finishIfStored();
  }

  loseRoom(): void {
    this.hasLostRoom = true;
  }

  release(): void {
    this.loseRoom();
    this.report({ kind: 'released', attempt: this.id });
  }

  giveBack(): void {
    this.finish({ kind: 'returned', attempt: this.id });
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
    this.stopTransfers();
  }

  stopTransfers(): void {
    this.desired = false;
    this.fetching?.abort();
    this.image?.stop();
    this.delivery?.stop();
  }

  private takeTerms({ graceMs, warning, leaseMs }: Terms): void {
    this.warning = warning;
    this.graceMs = graceMs;
    this.leaseMs ??= leaseMs;
    if (this.leaseMs !== undefined) this.context.leases.keep(this.leaseMs);
  }

  private reportWaiting(): void {
    if (this.latest?.kind !== 'admitted') this.report({ kind: 'admitted', attempt: this.id });
  }

  private emptyEntry(ended?: EndedReport): JournalEntry {
    const startedAtMs = this.context.ports.host.clock.now();
    return { attempt: this.id, memoryBytes: 0, graceMs: 0, startedAtMs, ended };
  }

  private canJournal(): boolean {
    const { journal } = this.context.ports;
    const stored = journal.put(this.emptyEntry());
    journal.remove(this.id);
    return stored;
  }

  private declineUnjournaled(): void {
    const idle = this.context.holding() === 1;
    this.finish({ kind: 'declined', attempt: this.id, reason: 'task-limit', idle });
  }

  private async fetch(assignment: Assignment): Promise<void> {
    const { machine, settings } = this.context.ports;
    const { signal } = (this.fetching = new AbortController());
    this.fetched ||= hasDownloads(assignment);
    try {
      if (assignment.parameters) this.row = await this.readRow(signal);
      const launch = launchOf(assignment, settings, this.row);
      if (hasDownloads(assignment) && !signal.aborted) await machine.fetch(launch, signal);
    } catch (error) {
      if (!signal.aborted) this.end('START_FAILED', causeOf(error));
    }
    if (signal.aborted) return;
    this.fetching = undefined;
    this.startIfReady();
  }

  /** A gang is cleared when all its members are admitted, so each is admitted only when it has its image. */
  private prepareImage(assignment: Assignment): void {
    const { ports, resolver } = this.context;
    const { id: attempt } = this;
    if (this.state !== 'admitted' || !assignment.image || this.image?.follows(assignment.image.digest))
      return;
    this.fetched = true;
    this.image ??= new ImagePreparation(ports, resolver, {
      slow: () => this.report({ kind: 'pulling', attempt }),
      resolved: (digest) => this.report({ kind: 'resolved', attempt, digest }),
      pulled: () => (this.assignment?.phase === 'admit' ? this.acknowledge(assignment) : this.startIfReady()),
      failed: (error) => {
        const noImage = error instanceof NoRoomForImage ? undefined : true;
        this.finish({ kind: 'ended', attempt, reason: 'START_FAILED', message: causeOf(error), noImage });
      },
    });
    this.image.begin(assignment.job, launchOf(assignment, ports.settings));
  }

  private acknowledge({ task }: Assignment): void {
    if (task === 0) void this.offerPort();
    else this.report({ kind: 'admitted', attempt: this.id });
  }

  private async readRow(signal: AbortSignal): Promise<Row> {
    const { result, body } = await this.context.ports.bytes(
      'parameters.read',
      { attempt: this.id },
      { signal },
    );
    return rowOf(result.columns, JSON.parse(new TextDecoder().decode(body)) as string[]);
  }

  private async offerPort(): Promise<void> {
    const port = await this.context.ports.machine.freePort();
    if (this.state !== 'admitted') return;
    if (port === undefined) this.end('START_FAILED', 'the leader of the gang found no free port');
    else this.report({ kind: 'admitted', attempt: this.id, port });
  }

  private execute(entry: JournalEntry, assignment?: Assignment): void {
    this.state = 'running';
    const { ports, leases } = this.context;
    const leaseEndsAtMs = entry.leaseMs === undefined ? undefined : leases.confirmedAtMs + entry.leaseMs;
    this.execution = new Execution(ports, entry, assignment && { assignment, row: this.row, leaseEndsAtMs }, {
      started: (startedAtMs) =>
        this.report({ kind: 'started', attempt: this.id, startedAtMs, imageDigest: entry.imageDigest }),
      output: () => this.send(),
      ended: (ended) => this.upload(ended),
    });
    if (this.drainStop) this.execution.stop(this.drainStop);
  }

  private upload(entry: EndedEntry): void {
    const { context } = this;
    this.state = 'uploading';
    this.execution = undefined;
    this.delivery = new Delivery(context.ports, context.uploader, entry, {
      slow: () => context.uploadsSlowly(this),
      progressed: () => context.delivering(),
      delivered: (report) => this.finish(report),
    });
    // First, since one that was being killed is forgotten here.
    context.progressed(this);
    this.send();
  }

  private send(): void {
    if (!this.desired) return;
    if (this.delivery) this.delivery.begin();
    else if (this.execution) this.context.uploader.poll(this.id);
  }

  private report(report: AttemptReport): void {
    this.latest = report;
    this.context.report(report);
  }
}
