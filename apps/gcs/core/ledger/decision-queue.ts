import { BerthError, type EventEnvelope, type Reply } from '#contracts';
import type { Context, Decision } from '#domain/cluster';

const MAX_WAITING = 4096;
const MAX_WAITING_BYTES = 64 * 2 ** 20;
const MAX_TAKEN = 512;
const MAX_TAKEN_BYTES = 4 * 2 ** 20;

/** A command or a read that waits for its turn at the state. */
export interface PendingDecision {
  actor: string;
  cause: EventEnvelope['cause'];
  /** From Berth's own services, whose reports free what users wait for. */
  urgent: boolean;
  sizeBytes: number;
  /** The key, scoped to its caller, and the digest of the request. */
  idempotency?: { key: string; digest: string };
  decide(context: Context): Decision<unknown>;
  /** Only the first answer counts. */
  answer(reply: Reply): void;
}

/** Bounded, and taken a commit's worth at a time. */
export class DecisionQueue {
  private readonly waiting: PendingDecision[] = [];
  private bytes = 0;

  get size(): number {
    return this.waiting.length;
  }

  add(decision: PendingDecision): void {
    if (this.waiting.length >= MAX_WAITING || this.bytes + decision.sizeBytes > MAX_WAITING_BYTES)
      throw new BerthError('busy', 'the control store is busy; retry soon');
    this.waiting.push(decision);
    this.bytes += decision.sizeBytes;
  }

  take(): PendingDecision[] {
    let count = 0;
    let bytes = 0;
    for (const { sizeBytes } of this.waiting) {
      if (count >= MAX_TAKEN || bytes >= MAX_TAKEN_BYTES) break;
      count++;
      bytes += sizeBytes;
    }
    this.bytes -= bytes;
    return this.waiting.splice(0, count);
  }
}
