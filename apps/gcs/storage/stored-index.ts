import { fileKeys, type StorageUsage, type StoredParameters } from '#contracts';
import type { OutputGap } from '#domain/cluster';
import type { StoredIndex } from '../core/index.js';
import type { Sql } from './blob-store.js';
import { hasFile, layoutOf } from './file-store.js';
import { storageUsage } from './usage.js';

const SHOWN_GAPS = 10;

export class PostgresStoredIndex implements StoredIndex {
  constructor(
    private readonly sql: Sql,
    private readonly blobStoreKind: StorageUsage['blobStore']['kind'],
  ) {}

  hasFile(key: string): Promise<boolean> {
    return hasFile(this.sql, key);
  }

  parameters(digest: string): Promise<Omit<StoredParameters, 'digest'> | undefined> {
    return layoutOf(this.sql, fileKeys.parameters(digest));
  }

  async hadInput(jobs: string[]): Promise<Map<string, boolean>> {
    const given = 'SELECT job, has_data AS "hasData" FROM given_input WHERE job = ANY ($1)';
    const rows = await this.sql.query<{ job: string; hasData: boolean }>(given, [jobs]);
    return new Map(rows.map(({ job, hasData }) => [job, hasData]));
  }

  gaps(job: string): Promise<OutputGap[]> {
    return this.sql.query(
      `SELECT task, number, stream, start AS "offset", bytes FROM output_gaps
       WHERE job = $1 ORDER BY task, number, stream DESC LIMIT $2`,
      [job, SHOWN_GAPS],
    );
  }

  usage(): Promise<StorageUsage> {
    return storageUsage(this.sql, this.blobStoreKind);
  }
}
