import { setMaxListeners } from 'node:events';
import { Socket } from 'node:net';
import { Duplex } from 'node:stream';
import { LIMITS, type ByteCall } from '#contracts';

export type TunnelCall = ByteCall<'tunnel.write' | 'tunnel.read' | 'tunnel.close'>;

const WAIT_MS = 10_000;
/** What a writer may have ahead of gcs, and so about the most that one round trip carries. */
const WRITE_AHEAD_BYTES = 512 * 1024;
/** gcs drops a tunnel that has fallen silent, so a close that cannot be told need not hold anyone up. */
const CLOSE_MS = 2000;

type Done = (error?: Error | null) => void;

/** It has at most one read and one write in flight, and reads only when all that it has is consumed. */
class Channel extends Duplex {
  private readOffset = 0;
  private writeOffset = 0;
  private readonly left = new AbortController();

  constructor(
    private readonly bytes: TunnelCall,
    private readonly address: { tunnel: string; channel: number },
  ) {
    // A failure empties a stream's buffer, so reading ahead would lose what the other side sent before it left.
    super({ readableHighWaterMark: 0, writableHighWaterMark: WRITE_AHEAD_BYTES });
  }

  override _read(): void {
    this.receive().catch((error: Error) => this.destroy(error));
  }

  override _writev(chunks: { chunk: Buffer }[], done: Done): void {
    this.send(Buffer.concat(chunks.map(({ chunk }) => chunk))).then(() => done(), done);
  }

  override _final(done: Done): void {
    const input = { ...this.address, offset: this.writeOffset, end: true };
    this.bytes('tunnel.write', input, { signal: this.left.signal }).then(() => done(), done);
  }

  override _destroy(error: Error | null, done: Done): void {
    this.left.abort();
    done(error);
  }

  private async receive(): Promise<void> {
    for (;;) {
      const input = { ...this.address, offset: this.readOffset, waitMs: WAIT_MS };
      const { result, body } = await this.bytes('tunnel.read', input, { signal: this.left.signal });
      this.readOffset += body.length;
      if (body.length > 0) this.push(body);
      if (result.ended) this.push(null);
      if (body.length > 0 || result.ended) return;
    }
  }

  private async send(data: Buffer): Promise<void> {
    const start = this.writeOffset;
    while (this.writeOffset < start + data.length) {
      const body = data.subarray(this.writeOffset - start).subarray(0, LIMITS.packetBodyBytes);
      const input = { ...this.address, offset: this.writeOffset, waitMs: WAIT_MS };
      const { result } = await this.bytes('tunnel.write', input, { body, signal: this.left.signal });
      this.writeOffset = result.offset;
    }
  }
}

/** The client's or the worker's end of one tunnel. */
export class TunnelEnd {
  private readonly channels = new Set<Channel>();
  private readonly left = new AbortController();
  private closing?: Promise<void>;

  constructor(
    private readonly bytes: TunnelCall,
    private readonly tunnel: string,
  ) {
    setMaxListeners(0, this.left.signal);
  }

  /**
   * A stream with back pressure and half-close. Destroying it frees the channel. It fails if the other side leaves
   * before its end, which `errored` shows; no listener is needed.
   */
  channel(channel: number): Duplex {
    const address = { tunnel: this.tunnel, channel };
    const { signal } = this.left;
    const stream = new Channel(this.bytes, address).on('error', ignore);
    if (signal.aborted) return stream.destroy();
    this.channels.add(stream);
    return stream.once('close', () => {
      this.channels.delete(stream);
      if (!signal.aborted) this.bytes('tunnel.close', address, { signal }).catch(ignore);
    });
  }

  /** Destroys every channel, and tells the other side if it can. */
  close(): Promise<void> {
    this.left.abort();
    for (const channel of this.channels) channel.destroy();
    const signal = AbortSignal.timeout(CLOSE_MS);
    return (this.closing ??= this.bytes('tunnel.close', { tunnel: this.tunnel }, { signal }).then(
      ignore,
      ignore,
    ));
  }
}

function ignore(): void {}

/** A TCP connection is reset, so that its peer does not take what it got for the whole. */
export function cutOff(stream: Duplex): void {
  // Node refuses to reset a socket that is already shutting down.
  if (
    stream instanceof Socket &&
    stream.remotePort !== undefined &&
    !stream.writableEnded &&
    !stream.destroyed
  )
    stream.resetAndDestroy();
  else stream.destroy();
}

/** Copies each way, with back pressure and half-close, until both are closed. If one fails, the other is cut off. */
export async function splice(one: Duplex, other: Duplex): Promise<void> {
  const copy = async (from: Duplex, to: Duplex): Promise<void> => {
    from.on('error', ignore).pipe(to);
    if (!from.closed) await new Promise((resolve) => from.once('close', resolve));
    if (!from.readableEnded) cutOff(to);
    else if (to.writableFinished) to.destroy();
    else to.once('finish', () => to.destroy());
  };
  await Promise.all([copy(one, other), copy(other, one)]);
}
