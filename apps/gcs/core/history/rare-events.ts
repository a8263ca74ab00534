// Copies of a section's events of rare types. They lie far apart in the ledger, where each would cost a read of its own.
import type { LedgerEntry } from '#contracts';
import type { Pacer } from '../pacer.js';
import { chunksOf, eachRow } from './parts.js';

/** Of all types together, as a share of the section's events. A copy takes about 70 bytes. */
const COPIED_SHARE = 1 / 64;
/** Of one type's texts. */
const MOST_LENGTH = 256 * 1024;

type Row = [position: number, hash: string, text: string];

export const keyOfCopies = (type: string): string => `copies ${type}`;

/** In the ledger's order. */
export async function readCopies(chunks: string[], pacer: Pacer): Promise<LedgerEntry[]> {
  const entries: LedgerEntry[] = [];
  await eachRow<Row>(chunks, pacer, ([position, hash, text]) => entries.push({ position, hash, text }));
  return entries.sort((a, b) => a.position - b.position);
}

export class RareEvents {
  /** A type that has grown too large has no rows. */
  private readonly byType = new Map<string, { rows?: Row[]; length: number }>();

  see(type: string, { position, hash, text }: LedgerEntry): void {
    let copies = this.byType.get(type);
    if (!copies) this.byType.set(type, (copies = { rows: [], length: 0 }));
    copies.length += text.length;
    if (copies.length > MOST_LENGTH) copies.rows = undefined;
    copies.rows?.push([position, hash, text]);
  }

  /** The chunks of each part, by its key: all events of a type or none, and the rarest types first. */
  async encode(sectionEvents: number, pacer: Pacer): Promise<Map<string, string[]>> {
    const types = [...this.byType].flatMap(([type, { rows }]) => (rows ? { type, rows } : []));
    const parts = new Map<string, string[]>();
    let left = sectionEvents * COPIED_SHARE;
    for (const { type, rows } of types.sort((a, b) => a.rows.length - b.rows.length))
      if ((left -= rows.length) >= 0) parts.set(keyOfCopies(type), await chunksOf(rows, pacer));
    return parts;
  }
}
