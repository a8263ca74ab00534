import { LessThanOrEqual } from 'typeorm';
import type { Cursor, SnapshotHeader } from '#contracts';
import type { Database } from './database.js';
import { SnapshotChunkRow, SnapshotRow } from './entities.js';

/** The one before the latest stays for followers that are still reading it. */
const KEPT = 2;
const MILESTONE_EVENTS = 50_000;
const MILESTONE_EVENTS_PER_CHUNK = 1000;

/** Some stay for good as starting points of a replay, far enough apart to take less room than the events between. */
function isMilestone({ position, chunks }: SnapshotRow, previous: number): boolean {
  return Number(position) - previous >= Math.max(MILESTONE_EVENTS, chunks * MILESTONE_EVENTS_PER_CHUNK);
}

/** The transaction never touches the head row, so it cannot hold up a commit or a takeover. */
export async function saveSnapshot(database: Database, at: Cursor, chunks: string[]): Promise<void> {
  const { position, hash } = at;
  await database.transaction(async (manager) => {
    // One that is already at this position was found to be unusable.
    await manager.upsert(SnapshotRow, { position, hash, chunks: chunks.length }, ['position']);
    await manager.delete(SnapshotChunkRow, { position });
    for (const [index, chunk] of chunks.entries())
      await manager.insert(SnapshotChunkRow, { position, index, chunk });
    const [old, older] = await manager.find(SnapshotRow, {
      order: { position: 'DESC' },
      skip: KEPT,
      take: 2,
    });
    if (!old || isMilestone(old, Number(older?.position ?? 0))) return;
    await manager.delete(SnapshotRow, { position: old.position });
    await manager.delete(SnapshotChunkRow, { position: old.position });
  });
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
