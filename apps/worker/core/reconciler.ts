import type { Assignment } from '#contracts';
import { declineOf } from '#domain/admission';
import { Attempt, type AttemptContext } from './attempt.js';

/** A ledger restored from a backup can list an attempt that this worker has run and forgotten. */
const REMEMBERED = 1024;

/** Brings what the worker holds in line with its desired state. */
export class Reconciler {
  shuttingDown = false;
  private readonly known = new Map<string, Attempt>();
  /** Admitted, running or still uploading. */
  private readonly held = new Set<Attempt>();
  /** No longer desired, and being killed. */
  private readonly dying = new Set<Attempt>();
  private readonly forgotten = new Set<string>();
  private readonly context: AttemptContext;

  constructor(
    shared: Pick<AttemptContext, 'ports' | 'uploader' | 'downloader' | 'report'>,
    private readonly changed: (holdingChanged: boolean) => void,
  ) {
    this.context = {
      ...shared,
      devicesBusy: () => this.dying.size > 0,
      holding: () => this.holding,
      progressed: (attempt) => this.progressed(attempt),
    };
  }

  get holding(): number {
    return this.held.size;
  }

  get anyDying(): boolean {
    return this.dying.size > 0;
  }

  get anyRunning(): boolean {
    return this.all().some(({ state }) => state === 'running');
  }

  all(): Attempt[] {
    return [...this.known.values()];
  }

  get(id: string): Attempt | undefined {
    return this.known.get(id);
  }

  recover(): void {
    for (const entry of this.context.ports.journal.entries()) this.hold(entry.attempt).recover(entry);
  }

  /** The whole desired state. */
  replace(desired: Assignment[]): void {
    const { journal } = this.context.ports;
    const listed = new Set(desired.map(({ attempt }) => attempt));
    for (const id of [...this.known.keys()]) if (!listed.has(id)) this.remove(id);
    for (const assignment of desired) this.put(assignment, journal.incomplete);
    if (journal.incomplete) journal.markComplete();
  }

  put(assignment: Assignment, mayHaveRun = false): void {
    const { attempt: id, phase, resources } = assignment;
    const known = this.known.get(id);
    if (known) {
      this.stopDying(known);
      return known.update(assignment);
    }
    if (this.forgotten.has(id) || (mayHaveRun && phase !== 'admit')) return this.hold(id).endAsLost();
    if (phase === 'stop') return this.add(id).end('STOPPED');
    const { settings, machine } = this.context.ports;
    const { maxTasks, admitsWhenIdle } = settings.offer;
    const load = { shuttingDown: this.shuttingDown, holding: this.holding, maxTasks, admitsWhenIdle };
    const decline = declineOf(load, resources.memoryBytes, () => machine.freeBytes());
    if (decline) return this.add(id).finish({ kind: 'declined', attempt: id, ...decline });
    const attempt = this.hold(id);
    attempt.admit(assignment);
    if (this.held.has(attempt)) this.changed(true);
  }

  /** The ledger has the attempt's end, or has given it up. */
  remove(id: string): void {
    const attempt = this.known.get(id);
    if (attempt?.state === 'running') {
      this.dying.add(attempt);
      attempt.stop(0);
    } else if (attempt) this.forget(attempt);
  }

  private add(id: string): Attempt {
    const attempt = new Attempt(this.context, id);
    this.known.set(id, attempt);
    return attempt;
  }

  private hold(id: string): Attempt {
    const attempt = this.add(id);
    this.held.add(attempt);
    return attempt;
  }

  private progressed(attempt: Attempt): void {
    if (this.dying.has(attempt)) return this.forget(attempt);
    if (attempt.state !== 'finished') return this.changed(false);
    const wasHeld = this.held.delete(attempt);
    this.changed(wasHeld && attempt.latest?.kind !== 'declined');
  }

  private forget(attempt: Attempt): void {
    const { ports, uploader } = this.context;
    attempt.close();
    this.known.delete(attempt.id);
    const wasHeld = this.held.delete(attempt);
    if (attempt.journaled) {
      uploader.drop(attempt.id);
      ports.machine.discard(attempt.id);
      ports.journal.remove(attempt.id);
      this.remember(attempt.id);
    }
    this.stopDying(attempt);
    this.changed(wasHeld);
  }

  /** It is gone, or the ledger counts it again; either way its devices are accounted for. */
  private stopDying(attempt: Attempt): void {
    if (this.dying.delete(attempt)) for (const waiting of [...this.held]) waiting.startIfReady();
  }

  private remember(id: string): void {
    this.forgotten.add(id);
    const [oldest] = this.forgotten;
    if (this.forgotten.size > REMEMBERED && oldest !== undefined) this.forgotten.delete(oldest);
  }
}
