import { hash as digest } from 'node:crypto';
import { GENESIS, type Cursor, type LedgerEntry } from '#contracts';

export interface Violation {
  position: number;
  message: string;
}

/** Positions have no gaps, and each hash covers its event and all before it. */
export class ChainCheck {
  head: Cursor = GENESIS;

  see({ position, hash, text }: LedgerEntry): Violation | undefined {
    const previous = this.head;
    this.head = { position, hash };
    const expected = previous.position + 1;
    if (position > expected)
      return { position: expected, message: `the event is missing; the next one is at ${position}` };
    if (position !== expected)
      return { position, message: `the event is repeated or out of order; it follows ${previous.position}` };
    const computed = digest('sha256', previous.hash + text);
    return computed === hash
      ? undefined
      : { position, message: 'the hash does not match; the event was changed after it was written' };
  }
}
