// What takes the disk, at a cost that does not grow with the database.
import type { StorageUsage } from '#contracts';
import type { Sql } from './blob-store.js';

type Part = Exclude<keyof StorageUsage['database'], 'totalBytes' | 'otherBytes'>;

/** A table that is not listed counts as `otherBytes`. */
const TABLES: Record<Part, string[]> = {
  ledgerBytes: ['ledger_head', 'ledger_entries', 'ledger_segments', 'ledger_archive', 'sealed_placements'],
  readModelBytes: ['records', 'task_records'],
  snapshotsBytes: ['snapshots', 'snapshot_chunks', 'history_parts'],
  outputBytes: ['output_chunks', 'output_gaps'],
  blobsBytes: ['blobs'],
  repliesBytes: ['replies'],
};

/** A table no larger than this is read whole. */
const SAMPLE_BYTES = 16 * 2 ** 20;

function sizeSql(tables: string[]): string {
  return tables.map((table) => `pg_total_relation_size('${table}')`).join(' + ');
}

/** The sum of `bytes` over the rows that a condition selects, from pages that are spread over the table. */
function sampledBytesSql(table: string, condition = 'true'): string {
  return `(SELECT (coalesce(total, 0) / share)::bigint
    FROM least(1, ${SAMPLE_BYTES}::float8 / greatest(1, pg_relation_size('${table}'))) AS share, LATERAL (
      SELECT sum(bytes) AS total FROM ${table} TABLESAMPLE SYSTEM (100 * share) REPEATABLE (0) WHERE ${condition}
    ) AS sample)`;
}

const TABLE_SIZES = `SELECT ${Object.entries(TABLES)
  .map(([part, tables]) => `${sizeSql(tables)} AS "${part}"`)
  .join(', ')}, pg_database_size(current_database()) AS "totalBytes"`;

const BLOB_SIZES = `SELECT ${sampledBytesSql('output_chunks', 'data IS NULL')} AS "outputBytes",
  ${sampledBytesSql('input_chunks')} AS "inputBytes", ${sampledBytesSql('files')} AS "filesBytes",
  bytes AS "archiveBytes", position FROM ledger_archive`;

export async function storageUsage(sql: Sql, kind: StorageUsage['blobStore']['kind']): Promise<StorageUsage> {
  const [tables] = await sql.query<Record<Part | 'totalBytes', number>>(TABLE_SIZES, []);
  const [blobs] = await sql.query<Omit<StorageUsage['blobStore'], 'kind'> & { position: number }>(
    BLOB_SIZES,
    [],
  );
  if (!tables || !blobs) throw new Error('the table ledger_archive has lost its row');
  const { totalBytes, ...parts } = tables;
  const { position: archivedPosition, ...blobBytes } = blobs;
  const listedBytes = Object.values(parts).reduce((sum, bytes) => sum + bytes);
  // A table may shrink between the two measurements.
  const otherBytes = Math.max(0, totalBytes - listedBytes);
  return {
    database: { totalBytes: listedBytes + otherBytes, ...parts, otherBytes },
    blobStore: { kind, ...blobBytes },
    archivedPosition,
  };
}
