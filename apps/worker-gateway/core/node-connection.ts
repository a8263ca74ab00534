import { omitRepeatedCommands } from '#contracts';
import type { Assignment, AttemptReport, GatewayMessage, WorkerView } from '#contracts';
import { isCleared, type Attempt, type Node } from '#domain/cluster';
import type { Clock, LedgerProgress } from '#runtime';

const PUTS_PER_FRAME = 64;

export interface Peer {
  send(message: GatewayMessage): void;
  /** A node dies soon after a close that is its worker's fault. Otherwise it has the whole silence timeout. */
  disconnect(fault: 'worker' | 'cluster'): void;
}

/** Field by field, so that what the ledger gains does not reach workers by accident. */
function assignmentOf(attempt: Attempt, nowMs: number): Assignment {
  const { placed, stopping, leader } = attempt;
  const { spec } = attempt.job;
  const startPhase = isCleared(attempt) ? 'run' : 'admit';
  return {
    attempt: attempt.id,
    job: placed.job,
    project: placed.project,
    task: placed.task,
    tasks: spec.tasks,
    number: placed.number,
    node: placed.node,
    resources: { cpuMillis: placed.resources.cpuMillis, memoryBytes: placed.resources.memoryBytes },
    devices: placed.devices?.map(({ claim, request, driver, pool, device, gpuIndex }) => {
      return { claim, request, driver, pool, device, gpuIndex };
    }),
    command: spec.command,
    env: spec.env,
    cwd: spec.cwd,
    workdir: spec.workdir,
    secrets: spec.secrets,
    timeoutMs: spec.timeoutMs,
    phase: stopping ? 'stop' : startPhase,
    // Time is sent as what is left, since the worker's clock may differ.
    graceMs: stopping ? Math.max(0, Math.round(stopping.killAtMs - nowMs)) : spec.graceMs,
    gang: spec.gang !== undefined,
    leader: leader && { address: leader.address, port: leader.port },
  };
}

/** A registered connection. It keeps the worker's desired state in step with the ledger. */
export class NodeConnection {
  view: WorkerView | undefined;
  /** A view that came before a pause which does not name it. */
  outdatedView: WorkerView | undefined;
  published: { view: WorkerView; atMs: number } | undefined;
  /** What this worker has waiting for gcs. */
  backlogBytes = 0;
  /** The desired state as the worker was sent it, with the kinds of report that were passed on. */
  private readonly desired = new Map<string, { attempt: Attempt; reported: AttemptReport['kind'][] }>();
  /** When each dispatch that has had no answer was sent, oldest first. */
  private readonly unansweredSinceMs = new Map<string, number>();
  /** When gcs accepted the end of each attempt that is still desired, oldest first. */
  private readonly endAcceptedAtMs = new Map<string, number>();

  constructor(
    private readonly clock: Clock,
    private readonly progress: Pick<LedgerProgress, 'cursor'>,
    readonly peer: Peer,
    readonly node: Node,
    readonly id: string,
  ) {}

  get from(): { node: string; connection: string } {
    return { node: this.node.name, connection: this.id };
  }

  attempt(id: string): Attempt | undefined {
    return this.desired.get(id)?.attempt;
  }

  welcome(protocol: number | undefined): void {
    const attempts = omitRepeatedCommands([...this.node.attempts].map((attempt) => this.assign(attempt)));
    this.peer.send({ type: 'welcome', connection: this.id, ...this.progress.cursor, protocol, attempts });
  }

  /** An attempt that is not among the live ones has ended. */
  sendChanges(changed: Iterable<string>, live: ReadonlyMap<string, Attempt>): void {
    const puts: Assignment[] = [];
    const removals: string[] = [];
    for (const id of changed) {
      const attempt = live.get(id);
      if (attempt) puts.push(this.assign(attempt));
      else if (this.desired.delete(id)) removals.push(id);
    }
    for (const id of removals) {
      this.unansweredSinceMs.delete(id);
      this.endAcceptedAtMs.delete(id);
    }
    while (puts.length > 0 || removals.length > 0) {
      const put = omitRepeatedCommands(puts.splice(0, PUTS_PER_FRAME));
      const remove = removals.splice(0);
      this.peer.send({ type: 'change', connection: this.id, ...this.progress.cursor, put, remove });
    }
  }

  /** True if it is news for gcs: not a repeat, and not about an attempt that the worker was told to forget. */
  noteReport({ attempt, kind }: AttemptReport): boolean {
    this.unansweredSinceMs.delete(attempt);
    const reported = this.desired.get(attempt)?.reported;
    if (!reported || reported.includes(kind)) return false;
    reported.push(kind);
    return true;
  }

  /** gcs has committed the report. */
  noteAccepted({ attempt, kind }: AttemptReport): void {
    if ((kind === 'ended' || kind === 'declined') && this.desired.has(attempt))
      this.endAcceptedAtMs.set(attempt, this.clock.elapsedMs());
  }

  /** Whether an attempt lives on, though gcs accepted its end before then. */
  hasLostEnd(beforeMs: number): boolean {
    const [oldestMs = Infinity] = this.endAcceptedAtMs.values();
    return oldestMs < beforeMs;
  }

  /** Each dispatch sent before then that has had no answer, once. */
  takeUnanswered(beforeMs: number): string[] {
    const overdue = [];
    for (const [id, sentAtMs] of this.unansweredSinceMs) {
      if (sentAtMs >= beforeMs) break;
      this.unansweredSinceMs.delete(id);
      overdue.push(id);
    }
    return overdue;
  }

  private assign(attempt: Attempt): Assignment {
    if (!this.desired.has(attempt.id)) {
      this.desired.set(attempt.id, { attempt, reported: [] });
      // gcs itself keeps the deadline of an attempt that waits to be cleared.
      if (isCleared(attempt) && !attempt.admitted && attempt.startedAtMs === undefined)
        this.unansweredSinceMs.set(attempt.id, this.clock.elapsedMs());
    }
    return assignmentOf(attempt, this.clock.now());
  }
}
