import type { Cursor } from '#contracts';
import {
  compressText,
  decompressText,
  findKeptSnapshot,
  keepSnapshot,
  type Database,
  type PostgresEventStore,
} from '#event-store';
import type { HistoryStore, KeptSnapshot, PartName, StoredSection } from '../core/ports.js';

const DELETED_AT_ONCE = 1000;

/** The head row is only read, so no commit waits. A database that was restored meanwhile fails the test of position. */
const SAVE = `
  WITH head AS (
    SELECT FROM ledger_head WHERE id = 1 AND epoch = $1 AND position >= $2
  ), superseded AS (
    DELETE FROM history_parts USING head WHERE key = $3 AND position < $2
  )
  INSERT INTO history_parts (key, position, index, compressed)
  SELECT key, $2, index, compressed FROM head, unnest($4::text[], $5::integer[], $6::bytea[]) AS given (key, index, compressed)
  ON CONFLICT (key, position, index) DO UPDATE SET compressed = excluded.compressed
  RETURNING 1`;

export class PostgresHistoryStore implements HistoryStore {
  constructor(
    private readonly database: Database,
    private readonly events: PostgresEventStore,
  ) {}

  async save(epoch: number, { position, parts, supersedes }: StoredSection): Promise<boolean> {
    const [keys, indexes, data]: [string[], number[], Buffer[]] = [[], [], []];
    for (const [key, chunks] of parts)
      for (const [index, chunk] of chunks.entries()) {
        keys.push(key);
        indexes.push(index);
        data.push(await compressText(chunk));
      }
    return (await this.database.query(SAVE, [epoch, position, supersedes, keys, indexes, data])).length > 0;
  }

  async read(names: PartName[]): Promise<string[][]> {
    if (names.length === 0) return [];
    const rows = await this.database.query<{ number: number; compressed: Buffer }>(
      `SELECT number, compressed FROM unnest($1::text[], $2::bigint[]) WITH ORDINALITY AS name (key, position, number),
       LATERAL (SELECT * FROM history_parts WHERE key = name.key AND position = name.position ORDER BY index) AS part
       ORDER BY number, index`,
      [names.map(({ key }) => key), names.map(({ position }) => position)],
    );
    const parts = names.map((): string[] => []);
    for (const { number, compressed } of rows) parts[number - 1]?.push(await decompressText(compressed));
    return parts;
  }

  async latest(key: string): Promise<string[]> {
    const [row] = await this.database.query<PartName>(
      'SELECT key, position FROM history_parts WHERE key = $1 ORDER BY position DESC LIMIT 1',
      [key],
    );
    return (await this.read(row ? [row] : [])).flat();
  }

  async deleteSome(epoch: number): Promise<boolean> {
    const rows = await this.database.query(
      `DELETE FROM history_parts WHERE ctid = ANY (ARRAY (SELECT ctid FROM history_parts LIMIT $2))
       AND EXISTS (SELECT FROM ledger_head WHERE id = 1 AND epoch = $1) RETURNING 1`,
      [epoch, DELETED_AT_ONCE],
    );
    return rows.length > 0;
  }

  lastKept(format: string): Promise<KeptSnapshot | undefined> {
    return findKeptSnapshot(this.database, format);
  }

  keep(format: string, at: Cursor, chunks?: string[]): Promise<boolean> {
    return chunks ? this.events.saveSnapshot(at, chunks, format) : keepSnapshot(this.database, at, format);
  }
}
