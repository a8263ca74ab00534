import { once } from 'node:events';
import { connect as connectTcp } from 'node:net';
import type { Duplex } from 'node:stream';
import {
  BEAT_MS,
  CONTROL,
  cutOff,
  fields,
  fieldsOf,
  frame,
  readFrames,
  splice,
  TunnelEnd,
  type TunnelCall,
} from '#client/node';
import { BerthError, LIMITS, type Tunnel } from '#contracts';
import type { Log } from '#runtime';

/** The processes of the attempt that a tunnel leads to. */
export interface TunnelTask {
  connect(kind: 'terminal' | 'exec'): Promise<Duplex>;
  port: number | undefined;
  ended: AbortSignal;
}

/** What a task sent before it ended may still be on its way. After that, whatever has the port is not the task. */
const FORWARD_GRACE_MS = 10_000;
const MAX_CHANNEL = 2 ** 31 - 1;

async function connectLoopback(port: number | undefined): Promise<Duplex> {
  if (port === undefined) throw new Error('the task was given no port');
  const errors: NodeJS.ErrnoException[] = [];
  for (const host of ['127.0.0.1', '::1']) {
    const socket = connectTcp({ host, port, allowHalfOpen: true, noDelay: true });
    try {
      await once(socket, 'connect');
      return socket;
    } catch (error) {
      errors.push(error as NodeJS.ErrnoException);
    }
  }
  const [first] = errors;
  throw new Error(first?.code === 'ECONNREFUSED' ? `nothing listens on port ${port}` : first?.message);
}

/** The worker's end of one tunnel. It lasts until the client leaves, or gcs forgets it. */
class ServedTunnel {
  private readonly end: TunnelEnd;
  private readonly control: Duplex;
  private readonly streams = new Set<Duplex>();
  private lastChannel = 0;
  private connections = 0;
  private grace?: NodeJS.Timeout;

  constructor(
    bytes: TunnelCall,
    private readonly tunnel: Tunnel,
    private readonly task: TunnelTask | undefined,
  ) {
    this.end = new TunnelEnd(bytes, tunnel.tunnel);
    this.control = this.end.channel(0);
  }

  async serve(): Promise<void> {
    const beats = setInterval(this.beat, BEAT_MS).unref();
    this.task?.ended.addEventListener('abort', this.beat);
    this.beat();
    try {
      for await (const { kind, body } of readFrames(this.control)) {
        if (kind === CONTROL.connect) this.accept(Number(fieldsOf(body)[0]));
        if (this.control.writableNeedDrain) throw new Error('the client asks, but does not read the answers');
      }
    } finally {
      clearInterval(beats);
      clearTimeout(this.grace);
      this.task?.ended.removeEventListener('abort', this.beat);
      await this.end.close();
    }
  }

  private readonly beat = (): void => {
    const isRunning = this.task?.ended.aborted === false;
    if (this.control.writableLength === 0)
      this.control.write(frame(isRunning ? CONTROL.beat : CONTROL.ended));
    if (isRunning || this.tunnel.kind !== 'forward') return;
    this.grace ??= setTimeout(() => this.streams.forEach(cutOff), FORWARD_GRACE_MS).unref();
  };

  private accept(channel: number): void {
    if (!Number.isInteger(channel) || channel <= this.lastChannel || channel > MAX_CHANNEL)
      throw new Error(`channel: must be a whole number above ${this.lastChannel}`);
    const { task } = this;
    const isFirst = this.lastChannel === 0;
    this.lastChannel = channel;
    if (!task || task.ended.aborted) this.control.write(frame(CONTROL.ended));
    // Otherwise one event in the ledger could stand for any number of commands.
    else if (!isFirst && this.tunnel.kind !== 'forward')
      this.refuse(channel, 'the tunnel has had its connection');
    else if (this.connections >= LIMITS.tunnelChannels - 1)
      this.refuse(channel, `the tunnel has its limit of ${this.connections} connections`);
    else void this.carry(channel, task);
  }

  private refuse(channel: number, cause: string): void {
    this.control.write(frame(CONTROL.refused, fields(channel, cause)));
  }

  private async carry(channel: number, task: TunnelTask): Promise<void> {
    const { kind, port = task.port } = this.tunnel;
    this.connections++;
    try {
      const stream = await (kind === 'forward' ? connectLoopback(port) : task.connect(kind));
      this.control.write(frame(CONTROL.connected, fields(channel)));
      this.streams.add(stream);
      await splice(stream, this.end.channel(channel));
      this.streams.delete(stream);
    } catch (error) {
      if (task.ended.aborted) this.control.write(frame(CONTROL.ended));
      else this.refuse(channel, (error as Error).message);
    } finally {
      this.connections--;
    }
  }
}

/** Without a task, the client is told that it has ended. */
export function serveTunnel(bytes: TunnelCall, tunnel: Tunnel, task: TunnelTask | undefined, log: Log): void {
  new ServedTunnel(bytes, tunnel, task).serve().catch((err: unknown) => {
    if (!(err instanceof BerthError && err.code === 'tunnel-closed'))
      log.warn({ err, ...tunnel }, 'a tunnel failed');
  });
}
