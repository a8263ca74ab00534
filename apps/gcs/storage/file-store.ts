import { createHash, randomUUID } from 'node:crypto';
import { BerthError, LIMITS, NO_BYTES } from '#contracts';
import { blobId, type BlobStore, type Sql } from './blob-store.js';
import type { LayoutScanner, ParameterLayout } from './parameter-layout.js';
import { isPlacedSql } from './placed.js';

const { blobBytes } = LIMITS;

/** Whose results a file is. */
export interface Origin {
  job: string;
  task: number;
  number: number;
}

function listUnused(files: string): string {
  const parts = `generate_series(0, (bytes - 1) / ${blobBytes})`;
  return `INSERT INTO unused_blobs SELECT blob, ${parts} FROM ${files} ON CONFLICT DO NOTHING`;
}

/** Deletes the files that a condition selects. The statement gives one row for each. */
export function deleteFilesSql(condition: string): string {
  const gone = `DELETE FROM files WHERE ${condition} RETURNING blob, bytes`;
  return `WITH gone AS (${gone}), unused AS (${listUnused('gone')}) SELECT FROM gone`;
}

/** Asking counts as a use, which keeps the file from being pruned. */
export async function hasFile(sql: Sql, key: string): Promise<boolean> {
  return (await sql.query('UPDATE files SET used_at = now() WHERE key = $1 RETURNING key', [key])).length > 0;
}

/** Of a table of parameters. This too counts as a use. */
export async function layoutOf(sql: Sql, key: string): Promise<ParameterLayout | undefined> {
  const used = 'UPDATE files SET used_at = now() WHERE key = $1 RETURNING layout';
  return (await sql.query<{ layout: ParameterLayout }>(used, [key]))[0]?.layout;
}

/**
 * Shipped folders, environments, parameters and results. While its parts arrive, a file has the key `upload/<blob>`
 * and the size that they reach, so that an upload which breaks off can be deleted like any other file.
 */
export class FileStore {
  constructor(
    private readonly sql: Sql,
    private readonly blobs: BlobStore,
  ) {}

  /** Nothing if there is no such file. Past its end, no bytes. */
  async read(key: string, part: number): Promise<{ data: Uint8Array; totalBytes: number } | undefined> {
    const found = 'SELECT blob, bytes FROM files WHERE key = $1';
    const [file] = await this.sql.query<{ blob: string; bytes: number }>(found, [key]);
    if (!file) return undefined;
    const data = part * blobBytes < file.bytes ? await this.blobs.get({ id: file.blob, part }) : NO_BYTES;
    if (!data) throw new BerthError('blob-missing', "the cluster's blob store lacks a part of the file");
    return { data, totalBytes: file.bytes };
  }

  layoutOf(key: string): Promise<ParameterLayout | undefined> {
    return layoutOf(this.sql, key);
  }

  /** All or nothing. Throws `invalid` unless the body has the digest, and passes the scanner. */
  async put(
    key: string,
    digest: string,
    body: AsyncIterable<Uint8Array> | Iterable<Uint8Array>,
    scanner?: LayoutScanner,
  ): Promise<void> {
    const known = await hasFile(this.sql, key);
    const blob = randomUUID();
    const hash = createHash('sha256');
    let [part, totalBytes] = [0, 0];
    let layout: ParameterLayout | undefined;
    try {
      for await (const data of inParts(body)) {
        hash.update(data);
        totalBytes += data.length;
        if (known) continue;
        scanner?.see(data);
        await this.putBlob(blob, part++, data);
      }
      const found = hash.digest('hex');
      if (found !== digest) throw new BerthError('invalid', `digest: the body's SHA-256 is ${found}`);
      if (!known) layout = scanner?.finish();
    } catch (error) {
      if (error instanceof BerthError) await this.sql.query(deleteFilesSql('key = $1'), [`upload/${blob}`]);
      throw error;
    }
    if (!known) await this.finish(blob, key, totalBytes, layout);
  }

  putResults(attempt: string, origin: Origin, part: number, data: Uint8Array): Promise<void> {
    return this.putBlob(blobId(`results/${attempt}`), part, data, origin);
  }

  /** Deletes what the task's earlier attempts stored, but for `startedFrom`: the ledger may yet give this one up. */
  async commitResults(
    attempt: string,
    { job, task, number, position }: Origin & { position: number },
    { key, totalBytes, startedFrom }: { key: string; totalBytes: number; startedFrom?: string },
  ): Promise<void> {
    await this.finish(blobId(`results/${attempt}`), key, totalBytes);
    const superseded = `job = $1 AND task = $2 AND number < $3 AND key <> ALL ($4) AND ${isPlacedSql('$5', '$6')}`;
    await this.sql.query(deleteFilesSql(superseded), [
      job,
      task,
      number,
      [key, startedFrom ?? key],
      attempt,
      position,
    ]);
  }

  /** The jobs that have an unfinished upload of results. Any other upload is deleted once it is a day old. */
  async sweepUploads(): Promise<string[]> {
    const unfinished = "key LIKE 'upload/%'";
    await this.sql.query(
      deleteFilesSql(`${unfinished} AND job IS NULL AND used_at < now() - interval '1 day'`),
      [],
    );
    const jobs = `SELECT DISTINCT job FROM files WHERE ${unfinished} AND job IS NOT NULL`;
    return (await this.sql.query<{ job: string }>(jobs, [])).map(({ job }) => job);
  }

  async deleteUploads(jobs: string[]): Promise<void> {
    await this.sql.query(deleteFilesSql("key LIKE 'upload/%' AND job = ANY ($1)"), [jobs]);
  }

  /** A part of a file that is finished is a late repeat, and changes nothing. */
  private async putBlob(blob: string, part: number, data: Uint8Array, origin?: Origin): Promise<void> {
    const key = `upload/${blob}`;
    // Not one upsert: of two first parts at once, one would fail on whichever unique column it does not name.
    await this.sql.query(
      'INSERT INTO files (key, blob, bytes, job, task, number) VALUES ($1, $2, 0, $3, $4, $5) ON CONFLICT DO NOTHING',
      [key, blob, origin?.job, origin?.task, origin?.number],
    );
    const unfinished = await this.sql.query(
      'UPDATE files SET bytes = greatest(bytes, $2) WHERE key = $1 RETURNING key',
      [key, part * blobBytes + data.length],
    );
    if (unfinished.length > 0) await this.blobs.put({ id: blob, part }, data);
  }

  /** If the key is taken, that file has the same bytes. */
  private async finish(
    blob: string,
    key: string,
    totalBytes: number,
    layout?: ParameterLayout,
  ): Promise<void> {
    await this.sql.query(
      `WITH gone AS (DELETE FROM files WHERE key = $1 AND bytes >= $3 RETURNING *), named AS (
         INSERT INTO files (key, blob, bytes, job, task, number, layout)
         SELECT $2, blob, $3, job, task, number, $4::jsonb FROM gone ON CONFLICT DO NOTHING RETURNING key
       ) ${listUnused('gone WHERE NOT EXISTS (SELECT FROM named)')}`,
      [`upload/${blob}`, key, totalBytes, layout && JSON.stringify(layout)],
    );
    if (!(await hasFile(this.sql, key)))
      throw new BerthError('invalid', 'the cluster does not have all parts of the file');
  }
}

/** At least one, even of nothing. */
async function* inParts(body: AsyncIterable<Uint8Array> | Iterable<Uint8Array>): AsyncGenerator<Uint8Array> {
  let part = Buffer.allocUnsafe(blobBytes);
  let filled = 0;
  for await (const piece of body)
    for (let rest = piece; rest.length > 0;) {
      if (filled === blobBytes) {
        yield part;
        [part, filled] = [Buffer.allocUnsafe(blobBytes), 0];
      }
      const fitting = rest.subarray(0, blobBytes - filled);
      part.set(fitting, filled);
      filled += fitting.length;
      rest = rest.subarray(fitting.length);
    }
  yield part.subarray(0, filled);
}
