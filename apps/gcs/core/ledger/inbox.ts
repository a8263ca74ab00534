import { BerthError, type EventEnvelope, type Reply } from '#contracts';
import type { Context, Decision } from '#domain/cluster';

const MAX_WAITING = 4096;
const MAX_WAITING_BYTES = 64 * 2 ** 20;
const MAX_TAKEN = 512;
const MAX_TAKEN_BYTES = 4 * 2 ** 20;

/** One turn at the state. */
export interface Work {
  actor: string;
  cause: EventEnvelope['cause'];
  /** From Berth's own services, whose reports free what users wait for. */
  urgent: boolean;
  sizeBytes: number;
  /** The scoped idempotency key, and the digest of the request. */
  once?: { key: string; digest: string };
  decide(context: Context): Decision<unknown>;
  answer(reply: Reply): void;
}

class Lane {
  readonly waiting: Work[] = [];
  private bytes = 0;

  add(work: Work): void {
    if (this.waiting.length >= MAX_WAITING || this.bytes + work.sizeBytes > MAX_WAITING_BYTES)
      throw new BerthError('busy', 'the control store is busy; retry soon');
    this.waiting.push(work);
    this.bytes += work.sizeBytes;
  }

  take(): Work[] {
    let [count, bytes] = [0, 0];
    for (const { sizeBytes } of this.waiting) {
      if (count >= MAX_TAKEN || bytes >= MAX_TAKEN_BYTES) break;
      count++;
      bytes += sizeBytes;
    }
    this.bytes -= bytes;
    return this.waiting.splice(0, count);
  }
}

/** A bounded queue for services and another for users, so that a flood of submissions delays no report. */
export class Inbox {
  private readonly urgent = new Lane();
  private readonly ordinary = new Lane();

  get size(): number {
    return this.urgent.waiting.length + this.ordinary.waiting.length;
  }

  add(work: Work): void {
    (work.urgent ? this.urgent : this.ordinary).add(work);
  }

  take(): Work[] {
    return [...this.urgent.take(), ...this.ordinary.take()];
  }
}
