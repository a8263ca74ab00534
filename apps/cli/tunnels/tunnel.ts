import { setMaxListeners } from 'node:events';
import type { Duplex } from 'node:stream';
import { hasEnded, type BerthClient } from '#client';
import { BEAT_MS, CONTROL, fields, fieldsOf, frame, readFrames, TunnelEnd } from '#client/node';
import { BerthError, type Input, type JobDetail, type Result } from '#contracts';

const SILENCE_MS = 4 * BEAT_MS;
const POLL_MS = 250;

interface Connecting {
  resolve(stream: Duplex): void;
  reject(error: Error): void;
}

/** The client's end of a tunnel. */
export class Tunnel {
  private readonly end: TunnelEnd;
  private readonly control: Duplex;
  private readonly silence: NodeJS.Timeout;
  private readonly staleness = new AbortController();
  private readonly connecting = new Map<number, Connecting>();
  private lastChannel = 0;
  private connections = 0;

  constructor(
    client: BerthClient,
    readonly opened: Result<'tunnel.open'>,
  ) {
    this.end = new TunnelEnd(
      (name, input, options) => client.bytes(name, input, { ...options, retryForMs: Infinity }),
      opened.tunnel,
    );
    this.control = this.end.channel(0);
    const silent = new BerthError('tunnel-silent', `the worker on ${opened.node} does not answer`);
    this.silence = setTimeout(() => this.retire(silent), SILENCE_MS);
    setMaxListeners(0, this.stale);
    this.listen().catch((error: Error) => this.retire(error));
  }

  /**
   * Fires once it takes no more connections: the task has ended, the worker is silent, or the cluster has lost the
   * tunnel. Those that it has may still finish, and it closes after the last.
   */
  get stale(): AbortSignal {
    return this.staleness.signal;
  }

  get isSilent(): boolean {
    return (this.stale.reason as BerthError | undefined)?.code === 'tunnel-silent';
  }

  get isSpent(): boolean {
    return this.stale.aborted && this.connections === 0;
  }

  /** Rejects as `refused`, or with the reason for which it is stale. Either way, the task has been sent nothing. */
  async connect(): Promise<Duplex> {
    this.stale.throwIfAborted();
    const channel = ++this.lastChannel;
    this.control.write(frame(CONTROL.connect, fields(channel)));
    return new Promise((resolve, reject) => this.connecting.set(channel, { resolve, reject }));
  }

  close(): Promise<void> {
    this.retire(new BerthError('tunnel-closed', 'the tunnel is closed'));
    return this.end.close();
  }

  private async listen(): Promise<void> {
    for await (const { kind, body } of readFrames(this.control)) {
      if (this.stale.aborted) continue;
      this.silence.refresh();
      if (kind === CONTROL.ended) this.retire(new BerthError('not-running', 'the task has ended'));
      if (kind !== CONTROL.connected && kind !== CONTROL.refused) continue;
      const [number, cause] = fieldsOf(body);
      const channel = Number(number);
      const connecting = this.connecting.get(channel);
      this.connecting.delete(channel);
      if (kind === CONTROL.connected) connecting?.resolve(this.carry(channel));
      else connecting?.reject(new BerthError('refused', `${this.opened.node}: ${cause}`));
    }
  }

  private carry(channel: number): Duplex {
    this.connections++;
    return this.end.channel(channel).once('close', () => {
      this.connections--;
      this.closeIfSpent();
    });
  }

  private retire(reason: Error): void {
    if (this.stale.aborted) return;
    clearTimeout(this.silence);
    this.staleness.abort(reason);
    for (const connecting of this.connecting.values()) connecting.reject(reason);
    this.connecting.clear();
    this.closeIfSpent();
  }

  private closeIfSpent(): void {
    if (this.isSpent) void this.end.close();
  }
}

export interface OpenOptions {
  signal?: AbortSignal;
  retryForMs?: number;
  /** Told several times a second while the task does not run. It may throw to give up. */
  onWait?: (refusal: BerthError, job: JobDetail) => void | Promise<void>;
}

/** Opens a tunnel as soon as the task runs. Throws `job-ended` once it never will. */
export async function openTunnel(
  client: BerthClient,
  request: Input<'tunnel.open'>,
  { onWait, ...options }: OpenOptions,
): Promise<Tunnel> {
  for (;;) {
    try {
      return new Tunnel(client, await client.command('tunnel.open', request, options));
    } catch (error) {
      if (!(error instanceof BerthError) || error.code !== 'not-running') throw error;
      // A query costs the cluster less than a command.
      for (let mayRun = false; !mayRun;) {
        const job = await client.query('job.get', { job: request.job, waitMs: POLL_MS }, options);
        if (hasEnded(job)) throw new BerthError('job-ended', `${job.id} has ended`);
        await onWait?.(error, job);
        mayRun = job.tasks.running > 0;
      }
    }
  }
}

/** Whether another tunnel may do better than the one that failed so. */
export function isLost(error: unknown): error is BerthError {
  const codes = ['not-running', 'tunnel-closed', 'tunnel-silent', 'unknown-tunnel'];
  return error instanceof BerthError && codes.includes(error.code);
}

/** How long to wait before another tunnel, after so many have failed in a row. Each is an event in the ledger. */
export function reopenAfterMs(failures: number): number {
  return Math.min(100 * 2 ** failures, 30_000);
}
