import type { Readable, Writable } from 'node:stream';
import { frame, INPUT_WINDOW_BYTES, RELAY } from '#client/node';

const FRAME_BYTES = 64 * 1024;

/**
 * Input on its way to a relay. It is kept until the relay has taken it, so that another relay can be sent the rest,
 * and its source is paused while the window is full.
 */
export class InputWindow {
  /** Of the first byte that is kept. */
  offset = 0;
  private kept: Buffer = Buffer.alloc(0);
  private sentBytes = 0;
  private relay?: Writable;
  private end: 'open' | 'due' | 'sent' = 'open';

  constructor(private readonly source?: Pick<Readable, 'pause' | 'resume'>) {}

  get isEmpty(): boolean {
    return this.kept.length === 0;
  }

  add(data: Buffer): void {
    this.kept = Buffer.concat([this.kept, data]);
    if (this.kept.length >= INPUT_WINDOW_BYTES) this.source?.pause();
    this.send();
  }

  close(): void {
    this.end = 'due';
    this.send();
  }

  /** Starts again from `offset`. */
  sendTo(relay: Writable): void {
    this.relay = relay;
    this.sentBytes = 0;
    if (this.end === 'sent') this.end = 'due';
    this.send();
  }

  taken(offset: number): void {
    const bytes = offset - this.offset;
    const wasFull = this.kept.length >= INPUT_WINDOW_BYTES;
    this.offset = offset;
    this.kept = this.kept.subarray(bytes);
    this.sentBytes = Math.max(0, this.sentBytes - bytes);
    if (wasFull && this.kept.length < INPUT_WINDOW_BYTES) this.source?.resume();
    this.send();
  }

  /** Gives up what the last relay was sent, whether or not it was taken. */
  forgetSent(): void {
    this.relay = undefined;
    this.taken(this.offset + this.sentBytes);
  }

  private send(): void {
    if (!this.relay?.writable) return;
    const limit = Math.min(this.kept.length, INPUT_WINDOW_BYTES);
    while (this.sentBytes < limit) {
      const data = this.kept.subarray(this.sentBytes, Math.min(limit, this.sentBytes + FRAME_BYTES));
      this.relay.write(frame(RELAY.input, data));
      this.sentBytes += data.length;
    }
    if (this.end !== 'due' || this.sentBytes < this.kept.length) return;
    this.relay.write(frame(RELAY.endOfInput));
    this.end = 'sent';
  }
}
