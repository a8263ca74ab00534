import type { LogChunk } from '#contracts';
import type { Connection } from './connection.js';
import type { Machine } from './ports.js';

/** Chunks that are sent and not yet acknowledged. The rest of the output waits on disk. */
const WINDOW = 32;
const WINDOW_PER_ATTEMPT = 8;

interface Upload {
  nextIndex: number;
  unacknowledged: LogChunk[];
  /** Nothing was acknowledged since the last tick. */
  stuck: boolean;
}

/** Sends output in order, a few chunks at a time, each attempt in turn. */
export class OutputUploader {
  private readonly uploads = new Map<string, Upload>();
  private readonly unread = new Set<string>();
  private inFlight = 0;

  constructor(
    private readonly machine: Machine,
    private readonly connection: Connection,
    /** All that the attempt has written so far is stored. */
    private readonly caughtUp: (attempt: string) => void,
  ) {}

  isPending(attempt: string): boolean {
    return this.unread.has(attempt) || (this.uploads.get(attempt)?.unacknowledged.length ?? 0) > 0;
  }

  /** The attempt may have new output. */
  poll(attempt: string): void {
    if (!this.uploads.has(attempt))
      this.uploads.set(attempt, { nextIndex: 0, unacknowledged: [], stuck: false });
    this.unread.add(attempt);
    this.sendMore();
  }

  acknowledge(attempt: string, index: number): void {
    const upload = this.uploads.get(attempt);
    if (!upload) return;
    const left = upload.unacknowledged.filter((chunk) => chunk.index > index);
    this.inFlight -= upload.unacknowledged.length - left.length;
    upload.unacknowledged = left;
    upload.stuck = false;
    this.poll(attempt);
  }

  /** On a new connection. */
  resume(): void {
    for (const upload of this.uploads.values()) this.resend(upload);
    this.sendMore();
  }

  /** A gateway that could not store a chunk says nothing. */
  tick(): void {
    for (const upload of this.uploads.values()) {
      if (upload.stuck) this.resend(upload);
      upload.stuck = upload.unacknowledged.length > 0;
    }
    this.sendMore();
  }

  drop(attempt: string): void {
    const upload = this.uploads.get(attempt);
    if (!upload) return;
    this.inFlight -= upload.unacknowledged.length;
    this.uploads.delete(attempt);
    this.unread.delete(attempt);
    this.sendMore();
  }

  private resend(upload: Upload): void {
    for (const chunk of upload.unacknowledged) this.connection.send({ type: 'log', ...chunk });
  }

  private sendMore(): void {
    // A set's iterator visits what is added again, which makes this a round robin.
    for (const attempt of this.unread) {
      if (this.inFlight >= WINDOW || !this.connection.welcomed) return;
      this.unread.delete(attempt);
      const upload = this.uploads.get(attempt);
      if (!upload || upload.unacknowledged.length >= WINDOW_PER_ATTEMPT) continue;
      const output = this.machine.readOutput(attempt);
      if (output) {
        const chunk = { attempt, index: upload.nextIndex++, ...output };
        upload.unacknowledged.push(chunk);
        this.inFlight++;
        this.unread.add(attempt);
        this.connection.send({ type: 'log', ...chunk });
      } else if (upload.unacknowledged.length === 0) this.caughtUp(attempt);
    }
  }
}
