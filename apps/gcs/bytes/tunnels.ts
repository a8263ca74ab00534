/**
 * Tunnels join a client to a worker, and store nothing. Each side reads and writes at offsets, and a byte is let go
 * of only when its reader asks for the next, so a request that is lost or repeated changes nothing. A full pipe
 * keeps its writer waiting, which is the back pressure.
 */
import { BerthError, LIMITS, NO_BYTES, type ByteAnswer, type CheckedByteInput } from '#contracts';
import type { Clock } from '#runtime';
import type { Waiters } from '../core/ledger/waiters.js';

const PIPE_BYTES = 2 ** 20;
/** Once all pipes together hold this much, each holds only a little. */
const ALL_PIPES_BYTES = 128 * 2 ** 20;
const CROWDED_PIPE_BYTES = 16 * 1024;
const REMEMBERED_CHANNELS = 4096;
const SILENCE_MS = 120_000;
/** A worker can hear of a tunnel a moment before this thread does. */
const NEWS_MS = 1000;

export type Side = 'client' | 'worker';
const OTHER = { client: 'worker', worker: 'client' } as const;

export interface OpenedTunnel {
  tunnel: string;
  job: string;
  node: string;
  actor: string;
}

class Pipe {
  /** Of the first byte that it holds, and after the last. */
  start = 0;
  stop = 0;
  ended = false;
  /** Its writer has closed the channel. */
  left = false;
  private pieces: Uint8Array[] = [];

  get heldBytes(): number {
    return this.stop - this.start;
  }

  add(data: Uint8Array): void {
    // A copy, since a slice would keep all of its packet.
    if (data.length > 0) this.pieces.push(new Uint8Array(data));
    this.stop += data.length;
  }

  /** Lets go of all before the offset, and gives what follows. */
  from(offset: number): Uint8Array {
    const rest = Buffer.concat(this.pieces).subarray(offset - this.start);
    this.pieces = rest.length > 0 ? [rest] : [];
    this.start = offset;
    return rest.subarray(0, LIMITS.packetBodyBytes);
  }
}

/** By the side that writes. */
type Channel = Record<Side, Pipe>;

export interface Tunnel extends OpenedTunnel {
  channels: Map<number, Channel>;
  /** The latest channels that both sides have closed. A late request must not bring one back. */
  freed: Set<number>;
  heardAtMs: Record<Side, number>;
  left: Set<Side>;
}

const closed = (): BerthError => new BerthError('tunnel-closed', 'the other end has left');

export class Tunnels {
  private readonly byId = new Map<string, Tunnel>();
  private heldBytes = 0;

  constructor(
    private readonly clock: Clock,
    private readonly waiters: Waiters,
  ) {}

  opened(opened: OpenedTunnel): void {
    const nowMs = this.clock.elapsedMs();
    const heardAtMs = { client: nowMs, worker: nowMs };
    this.byId.set(opened.tunnel, {
      ...opened,
      channels: new Map(),
      freed: new Set(),
      heardAtMs,
      left: new Set(),
    });
    this.waiters.wake(`tunnel ${opened.tunnel}`);
  }

  /** Another's tunnel looks like one that does not exist. */
  async find(id: string, side: Side, isOwn: (tunnel: Tunnel) => boolean | Promise<boolean>): Promise<Tunnel> {
    const look = (): Tunnel | undefined => this.byId.get(id);
    const tunnel = look() ?? (await this.waiters.poll(`tunnel ${id}`, NEWS_MS, look, Boolean));
    if (!tunnel || !(await isOwn(tunnel)))
      throw new BerthError('unknown-tunnel', `no tunnel has the id ${id}`);
    tunnel.heardAtMs[side] = this.clock.elapsedMs();
    return tunnel;
  }

  /** Gives the offset that is reached. */
  async write(
    tunnel: Tunnel,
    side: Side,
    { channel: number, offset, end, waitMs }: CheckedByteInput<'tunnel.write'>,
    body: Uint8Array,
  ): Promise<number> {
    const channel = this.channelOf(tunnel, number);
    const pipe = channel[side];
    const stop = offset + body.length;
    if (offset > pipe.stop || (pipe.ended && stop > pipe.stop))
      throw new BerthError('invalid', `offset: the channel ${pipe.ended ? 'ends' : 'is'} at ${pipe.stop}`);
    const take = (): boolean => {
      if (isDeserted(tunnel, channel)) throw closed();
      const roomBytes = (this.heldBytes < ALL_PIPES_BYTES ? PIPE_BYTES : CROWDED_PIPE_BYTES) - pipe.heldBytes;
      const fitting = body.subarray(pipe.stop - offset).subarray(0, Math.max(0, roomBytes));
      const ends = !!end && !pipe.ended && pipe.stop + fitting.length === stop;
      pipe.add(fitting);
      pipe.ended ||= ends;
      this.heldBytes += fitting.length;
      if (fitting.length > 0 || ends) this.wake(tunnel, number, OTHER[side]);
      return pipe.stop >= stop;
    };
    await this.waiters.poll(topicOf(tunnel, number, side), waitMs, take, Boolean);
    return Math.min(pipe.stop, stop);
  }

  async read(
    tunnel: Tunnel,
    side: Side,
    { channel: number, offset, waitMs }: CheckedByteInput<'tunnel.read'>,
  ): Promise<ByteAnswer<'tunnel.read'>> {
    const channel = this.channelOf(tunnel, number);
    const pipe = channel[OTHER[side]];
    if (offset < pipe.start || offset > pipe.stop)
      throw new BerthError('invalid', `offset: must be from ${pipe.start} to ${pipe.stop}`);
    const look = (): ByteAnswer<'tunnel.read'> => {
      const freedBytes = offset - pipe.start;
      // This request was given up, and a later one has read on.
      if (freedBytes < 0) return { result: { ended: false }, body: NO_BYTES };
      const body = pipe.from(offset);
      this.heldBytes -= freedBytes;
      if (freedBytes > 0) this.wake(tunnel, number, OTHER[side]);
      const ended = pipe.ended && offset + body.length === pipe.stop;
      if (body.length === 0 && !ended && isDeserted(tunnel, channel)) throw closed();
      return { result: { ended }, body };
    };
    const isAwaited = ({ result, body }: ByteAnswer<'tunnel.read'>): boolean =>
      result.ended || body.length > 0;
    return this.waiters.poll(topicOf(tunnel, number, side), waitMs, look, isAwaited);
  }

  /** Without a number, leaves the whole tunnel. */
  close(tunnel: Tunnel, side: Side, number?: number): void {
    if (number === undefined) tunnel.left.add(side);
    else if (!tunnel.freed.has(number)) this.channelOf(tunnel, number)[side].left = true;
    for (const [each, channel] of tunnel.channels) {
      if (number !== undefined && each !== number) continue;
      this.wake(tunnel, each, 'client');
      this.wake(tunnel, each, 'worker');
      const hasLeft = (one: Side): boolean => channel[one].left || tunnel.left.has(one);
      if (hasLeft('client') && hasLeft('worker')) free(tunnel, each);
    }
    if (tunnel.left.size === 2) this.byId.delete(tunnel.tunnel);
  }

  /** Has a side that has gone silent leave, and counts anew what is held. */
  sweep(): void {
    const sinceMs = this.clock.elapsedMs() - SILENCE_MS;
    this.heldBytes = 0;
    for (const tunnel of this.byId.values()) {
      for (const side of ['client', 'worker'] as const)
        if (tunnel.heardAtMs[side] < sinceMs) this.close(tunnel, side);
      for (const { client, worker } of tunnel.channels.values())
        this.heldBytes += client.heldBytes + worker.heldBytes;
    }
  }

  private channelOf({ channels, freed }: Tunnel, number: number): Channel {
    const known = channels.get(number);
    if (known) return known;
    if (freed.has(number)) throw closed();
    if (channels.size >= LIMITS.tunnelChannels)
      throw new BerthError(
        'too-large',
        `a tunnel carries at most ${LIMITS.tunnelChannels} connections at once`,
      );
    const channel = { client: new Pipe(), worker: new Pipe() };
    channels.set(number, channel);
    return channel;
  }

  private wake(tunnel: Tunnel, number: number, side: Side): void {
    this.waiters.wake(topicOf(tunnel, number, side));
  }
}

const topicOf = ({ tunnel }: Tunnel, number: number, side: Side): `tunnel ${string}` =>
  `tunnel ${tunnel} ${number} ${side}`;

function free({ channels, freed }: Tunnel, number: number): void {
  channels.delete(number);
  const [oldest = number] = freed.add(number);
  if (freed.size > REMEMBERED_CHANNELS) freed.delete(oldest);
}

function isDeserted({ left }: Tunnel, { client, worker }: Channel): boolean {
  return left.size > 0 || client.left || worker.left;
}
