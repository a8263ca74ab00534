import { BerthError, LIMITS } from '#contracts';
import { patient, WAIT_MS, type ByteServer } from './follow.js';
import type { CallOptions } from './transport.js';

export type InputSource = AsyncIterable<Uint8Array> | Iterable<Uint8Array>;

/** Gathers what a source gives while the last packet is on its way, so that a packet is as full as it can be without a wait. */
class Gatherer {
  private ended = false;
  private readonly buffer = new Uint8Array(LIMITS.packetBodyBytes);
  private length = 0;
  private failure?: { error: unknown };
  private stopped = false;
  /** The reader waits only for room and the sender only for bytes, so never both at once. */
  private wake = (): void => undefined;

  constructor(source: InputSource) {
    this.fill(source)
      .then(
        () => (this.ended = true),
        (error: unknown) => (this.failure = { error }),
      )
      .finally(() => this.wake());
  }

  /** All that is gathered and not yet taken, once there is any, or the source has ended. */
  async peek(): Promise<{ body: Uint8Array; end: boolean }> {
    while (this.length === 0 && !this.ended && !this.failure && !this.stopped) await this.change();
    if (this.failure) throw this.failure.error;
    return { body: this.buffer.subarray(0, this.length), end: this.ended };
  }

  take(bytes: number): void {
    this.buffer.copyWithin(0, bytes, this.length);
    this.length -= bytes;
    this.wake();
  }

  stop(): void {
    this.stopped = true;
    this.wake();
  }

  private async fill(source: InputSource): Promise<void> {
    for await (let piece of source) {
      if (!(piece instanceof Uint8Array))
        throw new BerthError('invalid', `input: expected bytes, and got a value of type ${typeof piece}`);
      while (piece.length > 0) {
        if (this.stopped) return;
        const part = piece.subarray(0, this.buffer.length - this.length);
        this.buffer.set(part, this.length);
        this.length += part.length;
        piece = piece.subarray(part.length);
        this.wake();
        if (piece.length > 0) await this.change();
      }
    }
  }

  private change(): Promise<void> {
    return new Promise((resolve) => (this.wake = resolve));
  }
}

export async function writeInput(
  server: ByteServer,
  job: string,
  source: InputSource,
  options: CallOptions,
): Promise<boolean> {
  options.signal?.throwIfAborted();
  const gatherer = new Gatherer(source);
  const stop = (): void => gatherer.stop();
  options.signal?.addEventListener('abort', stop);
  try {
    for (let offset = 0; ;) {
      const { body, end } = await gatherer.peek();
      options.signal?.throwIfAborted();
      const call = { ...patient({ ...options, follow: true }), body };
      const { result } = await server.bytes('input.write', { job, offset, end, waitMs: WAIT_MS }, call);
      const takenBytes = result.offset - offset;
      if (takenBytes < 0 || takenBytes > body.length)
        throw new BerthError(
          'diverged',
          `${job} has ${result.offset} bytes of input, where ${offset} were sent`,
        );
      if (end && takenBytes === body.length) return true;
      gatherer.take(takenBytes);
      offset = result.offset;
    }
  } catch (error) {
    if (error instanceof BerthError && error.code === 'job-ended') return false;
    throw error;
  } finally {
    options.signal?.removeEventListener('abort', stop);
    stop();
  }
}
