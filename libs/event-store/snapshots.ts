import { In, LessThanOrEqual, type EntityManager } from 'typeorm';
import type { Cursor, SnapshotHeader } from '#contracts';
import { entryAt } from '#runtime';
import { compressText, decompressText } from './compression.js';
import type { Database } from './database.js';
import { SnapshotChunkRow, SnapshotRow } from './entities.js';
import { LedgerReader } from './ledger-reader.js';
import type { ReadArchive } from './segments.js';

/** The one before the latest stays for followers that are still reading it. */
const LATEST = 2;
/** An earlier release may have left hundreds. */
const PRUNED_AT_ONCE = 8;

interface Kept {
  position: number;
  bytes: number;
}

/** Deletes some of those that are neither among the latest nor kept: in this format if one is given, or else in any. */
async function prune(manager: EntityManager, format?: string): Promise<void> {
  const old = await manager.query<{ position: number }[]>(
    `SELECT position FROM (SELECT * FROM snapshots ORDER BY position DESC OFFSET $1) AS older
     WHERE kept_format IS NULL OR kept_format <> $2 LIMIT $3 FOR UPDATE SKIP LOCKED`,
    [LATEST, format, PRUNED_AT_ONCE],
  );
  if (old.length === 0) return;
  const position = In(old.map((row) => row.position));
  await manager.delete(SnapshotRow, { position });
  await manager.delete(SnapshotChunkRow, { position });
}

/**
 * The transaction never touches the head row, so it cannot hold up a commit or a takeover. It asks the ledger for the
 * event itself, since the database may have been restored after any earlier look.
 */
export async function saveSnapshot(
  database: Database,
  { position, hash }: Cursor,
  chunks: string[],
  { keptFormat, readArchive }: { keptFormat?: string; readArchive?: ReadArchive },
): Promise<boolean> {
  const stored: Buffer[] = [];
  for (const chunk of chunks) stored.push(await compressText(chunk));
  return database.transaction(async (manager) => {
    const entry = await entryAt(new LedgerReader(manager, readArchive), position);
    if (entry?.hash !== hash) return false;
    // One that is already at this position was found to be unusable.
    const row = { position, hash, chunks: chunks.length, keptFormat: keptFormat ?? null };
    await manager.upsert(SnapshotRow, row, ['position']);
    await manager.delete(SnapshotChunkRow, { position });
    for (const [index, compressed] of stored.entries())
      await manager.insert(SnapshotChunkRow, { position, index, compressed });
    await prune(manager, keptFormat);
    return true;
  });
}

/** Marks one that is stored, if it still is. */
export async function keepSnapshot(
  database: Database,
  { position, hash }: Cursor,
  keptFormat: string,
): Promise<boolean> {
  return database.transaction(async (manager) => {
    const { affected } = await manager.update(SnapshotRow, { position, hash }, { keptFormat });
    await prune(manager, keptFormat);
    return affected === 1;
  });
}

/** The latest that is kept in this format, and the room that it takes. */
export async function findKeptSnapshot(database: Database, format: string): Promise<Kept | undefined> {
  const [kept] = await database.query<Kept>(
    `SELECT position, (
       SELECT coalesce(sum(coalesce(octet_length(compressed), pg_column_size(chunk))), 0)
       FROM snapshot_chunks WHERE position = snapshots.position
     ) AS bytes FROM snapshots WHERE kept_format = $1 ORDER BY position DESC LIMIT 1`,
    [format],
  );
  return kept;
}

export async function findSnapshot(database: Database, atMost: number): Promise<SnapshotHeader | undefined> {
  const row = await database.transaction((manager) =>
    manager.findOne(SnapshotRow, {
      where: { position: LessThanOrEqual(atMost) },
      order: { position: 'DESC' },
    }),
  );
  return row ? { position: Number(row.position), hash: row.hash, chunks: row.chunks } : undefined;
}

export async function readSnapshotChunk(
  database: Database,
  position: number,
  index: number,
): Promise<string | undefined> {
  const [row] = await database.query<Pick<SnapshotChunkRow, 'chunk' | 'compressed'>>(
    'SELECT chunk, compressed FROM snapshot_chunks WHERE position = $1 AND index = $2::bigint',
    [position, index],
  );
  if (!row?.compressed) return row?.chunk ?? undefined;
  // A damaged snapshot is as good as none, since it is only a cache.
  return decompressText(row.compressed).catch(() => undefined);
}
