import type { StoredParameters } from '#contracts';

export const SWEEP: StoredParameters = { digest: 'a'.repeat(64), rows: 6, columns: ['seed', 'input'] };
export const LIST: StoredParameters = { digest: 'b'.repeat(64), rows: 3, columns: [''] };

/** The tables of parameters that count as uploaded, by digest. */
export const TABLES = new Map([SWEEP, LIST].map((table) => [table.digest, table]));

/** Each value names its place, so that one from another row or table shows. */
export function valuesOf({ digest, columns }: StoredParameters, index: number): string[] {
  return columns.map((column) => `${column} of row ${index} in ${digest.slice(0, 4)}`);
}
