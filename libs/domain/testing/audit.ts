import { createHash } from 'node:crypto';
import { GENESIS, type LedgerEvent } from '#contracts';
import { Auditor } from '../audit/index.js';

/** Numbers and hashes the events afresh, as someone who rewrote the ledger would. */
export function audit(events: readonly LedgerEvent[]): Auditor {
  const auditor = new Auditor();
  let { hash } = GENESIS;
  for (const [index, event] of events.entries()) {
    const text = JSON.stringify({ ...event, position: index + 1 });
    hash = createHash('sha256')
      .update(hash + text)
      .digest('hex');
    auditor.see({ position: index + 1, hash, text });
  }
  auditor.end();
  return auditor;
}
