import { createHash } from 'node:crypto';
import type { Cursor, LedgerEntry } from '#contracts';

export function sha256Hex(text: string): string {
  return createHash('sha256').update(text).digest('hex');
}

/** The entry that follows `previous` and holds `text`. */
export function chain(previous: Cursor, text: string): LedgerEntry {
  return { position: previous.position + 1, hash: sha256Hex(previous.hash + text), text };
}
