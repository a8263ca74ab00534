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
import type { Database } from './database.js';
import { Lease } from './lease.js';
import { LedgerReader } from './ledger-reader.js';
import { ENDED_AT_MS } from './migrations/index-job-ends.js';
import { ledgerDamage, type ReadArchive } from './segments.js';
import { findSnapshot, readSnapshotChunk, saveSnapshot } from './snapshots.js';
import { findTaskRecords, findTasksOn, type BodyOrEvent } from './task-records.js';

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
  private readonly ledger: LedgerReader;

  constructor(
    database: Database,
    private readonly readArchive?: ReadArchive,
  ) {
    super(database);
    this.ledger = new LedgerReader(database, readArchive);
  }

  append(fence: Head, batch: Batch): Promise<boolean> {
    return append(this.database, fence, batch);
  }

  read(after: number, bounds: { maxBytes: number; maxEntries?: number }): Promise<LedgerEntry[]> {
    return this.ledger.read(after, bounds);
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

  async findRecords(filter: RecordFilter): Promise<FoundRecord[]> {
    const { kind, key, keys, projects, states, search, after, before, limit } = filter;
    const rows = await this.database.query<BodyOrEvent<FoundRecord>>(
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
         AND ($14::bigint IS NULL OR ${ENDED_AT_MS} <= $14)
         AND ($15::text IS NULL OR strpos(lower(project), $15) > 0)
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
        filter.untilMs,
        filter.projectSearch,
      ],
    );
    return this.withBodies(rows);
  }

  async lookUpRecords({
    kind,
    by,
    values,
    projects,
    limit,
  }: RecordLookup): Promise<{ value: string; body: string }[]> {
    const rows = await this.database.query<BodyOrEvent<{ value: string; position: number }>>(
      `SELECT value, position, body FROM unnest($2::text[]) AS value, LATERAL (
         SELECT position, body FROM records
         WHERE kind = $1 AND ($3::text[] IS NULL OR project = ANY($3)) AND ${LOOKUPS[by]} LIMIT $4
       ) AS found`,
      [kind, values, projects, limit],
    );
    return this.withBodies(rows);
  }

  async findTaskRecords(filter: TaskRecordFilter): Promise<TaskRecord[]> {
    return this.withBodies(await findTaskRecords(this.database, filter));
  }

  findTasksOn(filter: TasksOnNodeFilter): Promise<number[]> {
    return findTasksOn(this.database, filter);
  }

  saveSnapshot(at: Cursor, chunks: string[], keptFormat?: string): Promise<boolean> {
    return saveSnapshot(this.database, at, chunks, { keptFormat, readArchive: this.readArchive });
  }

  findSnapshot(atMost = Number.MAX_SAFE_INTEGER): Promise<SnapshotHeader | undefined> {
    return findSnapshot(this.database, atMost);
  }

  snapshotChunk(position: number, index: number): Promise<string | undefined> {
    return readSnapshotChunk(this.database, position, index);
  }

  private async withBodies<Row extends { position: number; body: string | null }>(
    rows: Row[],
  ): Promise<(Row & { body: string })[]> {
    const texts = await this.ledger.textsAt(
      rows.flatMap(({ position, body }) => (body === null ? position : [])),
    );
    return rows.map((row) => {
      const body = row.body ?? texts.get(row.position);
      if (body === undefined)
        throw ledgerDamage(row.position, row.position, 'the database lacks them; restore a backup');
      return { ...row, body };
    });
  }
}
