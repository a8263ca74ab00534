import type { Cursor } from '#contracts';
import type { HistoryStore, PartName } from '../ports.js';
import type { Pacer } from '../pacer.js';

/** Parsing one takes about a millisecond. */
const CHUNK_LENGTH = 128 * 1024;

/** What a section's other parts need in order to be found or passed over. */
export interface SectionHeader extends Cursor {
  /** For each step of the section, the latest time of any event from the ledger's first to the end of that step. */
  latestMs: number[];
  bands: BandHeader[];
}

/** Some of the holdings that ended in a section. */
export interface BandHeader {
  name: string;
  /** All of them lie between these times, both included. */
  firstMs: number;
  lastMs: number;
  /** The names of the rollups that it has. */
  rollups: string[];
}

export const HEADER = 'header';

/** JSON arrays that together hold the rows. */
export async function chunksOf(rows: Iterable<unknown>, pacer: Pacer): Promise<string[]> {
  const chunks: string[] = [];
  let [texts, length]: [string[], number] = [[], 0];
  const cut = (): void => {
    chunks.push(`[${texts.join()}]`);
    [texts, length] = [[], 0];
  };
  await pacer.each(rows, (row) => {
    if (length > CHUNK_LENGTH) cut();
    const text = JSON.stringify(row);
    texts.push(text);
    length += text.length;
  });
  cut();
  return chunks;
}

export async function eachRow<Row>(chunks: string[], pacer: Pacer, visit: (row: Row) => void): Promise<void> {
  for (const chunk of chunks) await pacer.each(JSON.parse(chunk) as Row[], visit);
}

/** The chunks of each. Throws if one is missing, since an answer without it would be wrong. */
export async function readAll(store: HistoryStore, names: PartName[]): Promise<string[][]> {
  const parts = await store.read(names);
  const missing = names.find((_, index) => !parts[index]?.length);
  if (missing) throw new Error(`the history index lacks "${missing.key}" at position ${missing.position}`);
  return parts;
}

/** Of the sections that end at these positions. */
export async function readHeaders(store: HistoryStore, positions: number[]): Promise<SectionHeader[]> {
  const names = positions.map((position) => ({ key: HEADER, position }));
  return (await readAll(store, names)).map(([text = '']) => JSON.parse(text) as SectionHeader);
}
