import type { Cursor, LedgerEntry, SnapshotHeader } from '#contracts';
import type {
  Batch,
  EventStore,
  FoundRecord,
  Head,
  RecordFilter,
  RecordLookup,
  StoredReply,
  TaskRecord,
  TaskRecordFilter,
  TasksOnNodeFilter,
} from '#runtime';
import { append } from './append.js';
import { Lease } from './lease.js';
import { ENDED_AT_MS } from './migrations/index-job-ends.js';
import { findSnapshot, readSnapshotChunk, saveSnapshot } from './snapshots.js';
import { findTaskRecords, findTasksOn } from './task-records.js';

/** No event is shorter. It bounds how many rows a page of some size has to look at. */
const SHORTEST_ENTRY_BYTES = 128;
const PRUNED_AT_ONCE = 10_000;

/** Each is in the order of its index. No key holds a character that sorts after "~". */
const LOOKUPS: Record<RecordLookup['by'], string> = {
  key: 'key = value',
  keyPrefix: "key >= value AND key < value || '~' ORDER BY key DESC",
  // With "=", where most jobs share a name, Postgres would walk all jobs by position for each rare one.
  name: 'name BETWEEN value AND value ORDER BY name DESC, position DESC',
};

/**
 * Reads of growing tables are planned each time: a plan that was prepared while
 * a table was empty would go on scanning all of it.
 */
export class PostgresEventStore extends Lease implements EventStore {
  append(fence: Head, batch: Batch): Promise<boolean> {
    return append(this.database, fence, batch);
  }

  read(after: number, bounds: { maxBytes: number; maxEntries?: number }): Promise<LedgerEntry[]> {
    const rows = Math.min(bounds.maxEntries ?? Infinity, Math.ceil(bounds.maxBytes / SHORTEST_ENTRY_BYTES));
    return this.database.query(
      `SELECT position, hash, text FROM (
         SELECT *, sum(octet_length(text)) OVER (ORDER BY position ROWS UNBOUNDED PRECEDING) AS bytes
         FROM ledger_entries WHERE position > $1 ORDER BY position LIMIT $2
       ) AS page WHERE bytes <= $3 OR bytes = octet_length(text) ORDER BY position`,
      [after, Math.max(rows, 1), bounds.maxBytes],
    );
  }

  async findReplies(keys: string[]): Promise<StoredReply[]> {
    if (keys.length === 0) return [];
    const text = 'SELECT key, digest, reply, at_ms AS "atMs" FROM replies WHERE key = ANY($1)';
    return (await this.database.urgent<StoredReply>({ text, values: [keys] })).rows;
  }

  async pruneReplies(beforeMs: number): Promise<void> {
    for (let pruned = PRUNED_AT_ONCE; pruned === PRUNED_AT_ONCE;) {
      const rows = await this.database.query(
        `DELETE FROM replies WHERE ctid = ANY(ARRAY(SELECT ctid FROM replies WHERE at_ms < $1 LIMIT $2))
         RETURNING 1`,
        [Math.ceil(beforeMs), PRUNED_AT_ONCE],
      );
      pruned = rows.length;
    }
  }

  findRecords(filter: RecordFilter): Promise<FoundRecord[]> {
    const { kind, key, keys, projects, states, search, after, before, limit } = filter;
    return this.database.query(
      `SELECT position, key, state, body FROM records
       WHERE kind = ${Array.isArray(kind) ? 'ANY($1)' : '$1'}
         AND ($2::text IS NULL OR key = $2)
         AND ($3::text[] IS NULL OR project = ANY($3))
         AND ($4::text[] IS NULL OR state = ANY($4))
         AND ($5::text IS NULL OR strpos(search_text, $5) > 0)
         AND ($6::bigint IS NULL OR position > $6)
         AND ($7::bigint IS NULL OR position < $7)
         AND ($9::text[] IS NULL OR key = ANY($9))
         AND ($10::text IS NULL OR name = $10)
         AND ($11::text IS NULL OR owner = $11)
         AND ($12::text IS NULL OR group_name = $12)
         AND ($13::bigint IS NULL OR ${ENDED_AT_MS} >= $13)
       ORDER BY position ${filter.order === 'newest' ? 'DESC' : 'ASC'} LIMIT $8`,
      [
        kind,
        key,
        projects,
        states,
        search,
        after,
        before,
        limit,
        keys,
        filter.name,
        filter.owner,
        filter.group,
        filter.sinceMs,
      ],
    );
  }

  lookUpRecords({
    kind,
    by,
    values,
    projects,
    limit,
  }: RecordLookup): Promise<{ value: string; body: string }[]> {
    return this.database.query(
      `SELECT value, body FROM unnest($2::text[]) AS value, LATERAL (
         SELECT body FROM records WHERE kind = $1 AND ($3::text[] IS NULL OR project = ANY($3)) AND ${LOOKUPS[by]} LIMIT $4
       ) AS found`,
      [kind, values, projects, limit],
    );
  }

  findTaskRecords(filter: TaskRecordFilter): Promise<TaskRecord[]> {
    return findTaskRecords(this.database, filter);
  }

  findTasksOn(filter: TasksOnNodeFilter): Promise<number[]> {
    return findTasksOn(this.database, filter);
  }

  saveSnapshot(at: Cursor, chunks: string[]): Promise<void> {
    return saveSnapshot(this.database, at, chunks);
  }

  findSnapshot(atMost = Number.MAX_SAFE_INTEGER): Promise<SnapshotHeader | undefined> {
    return findSnapshot(this.database, atMost);
  }

  snapshotChunk(position: number, index: number): Promise<string | undefined> {
    return readSnapshotChunk(this.database, position, index);
  }
}
