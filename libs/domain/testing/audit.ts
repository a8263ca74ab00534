import { createHash } from 'node:crypto';
import { GENESIS, type LedgerEvent } from '#contracts';
import { Auditor, type Books } from '../audit/index.js';

/** A new auditor with the saved books of this one. */
function resumed(auditor: Auditor): Auditor {
  const next = new Auditor();
  next.restore(JSON.parse(JSON.stringify(auditor.books())) as Books);
  return next;
}

/**
 * Numbers and hashes the events afresh, as someone who rewrote the ledger would. The audit goes on from its saved books
 * halfway, and just before its first violation, so every test of a check also shows that the check's state is saved.
 */
export function audit(events: readonly LedgerEvent[]): Auditor {
  const halved = auditWithCut(events, Math.floor(events.length / 2));
  const [first] = halved.violations;
  if (!first) return halved;
  const whole = auditWithCut(events, 0);
  for (const { violations } of [halved, auditWithCut(events, first.position - 1)])
    if (JSON.stringify(violations) !== JSON.stringify(whole.violations))
      throw new Error('an audit that goes on from its saved books differs from a whole one');
  return whole;
}

/** The books are saved and restored after this position. */
function auditWithCut(events: readonly LedgerEvent[], cut: number): Auditor {
  let auditor = new Auditor();
  let { hash } = GENESIS;
  for (const [index, event] of events.entries()) {
    const text = JSON.stringify({ ...event, position: index + 1 });
    hash = createHash('sha256')
      .update(hash + text)
      .digest('hex');
    auditor.see({ position: index + 1, hash, text });
    if (index + 1 === cut) auditor = resumed(auditor);
  }
  auditor.end();
  return auditor;
}
