/**
 * Where bytes are kept: as blobs of up to `LIMITS.blobBytes`, which rows in Postgres name. A blob is put before its
 * row, and until then is listed as staged or as part of an upload. The statement that deletes a row lists the blob in
 * `unused_blobs`, and `collectBlobs` deletes it later. So no row ever names a blob that is not there, and no blob is
 * forgotten, though the two may be in different stores.
 */
import { createHash } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import { LIMITS } from '#contracts';
import type { Database } from '#event-store';

export type Sql = Pick<Database, 'query'>;

export interface BlobKey {
  /** A UUID, which the parts of one stream or file share. */
  id: string;
  part: number;
}

export interface BlobStore {
  /** Replaces what the key had. */
  put(key: BlobKey, data: Uint8Array): Promise<void>;
  get(key: BlobKey): Promise<Uint8Array | undefined>;
  delete(keys: BlobKey[]): Promise<void>;
}

export const CACHE_BYTES = 32 * 2 ** 20;
const CACHE_MS = 10_000;
const COLLECTED_AT_ONCE = 200;

/** An id that follows from a name, so that what is put again replaces itself. */
export function blobId(name: string): string {
  return createHash('sha256').update(name).digest('hex').slice(0, 32);
}

/** `blobId` of an SQL expression. */
export function blobIdSql(name: string): string {
  return `left(encode(sha256(convert_to(${name}, 'UTF8')), 'hex'), 32)::uuid`;
}

/** Postgres writes a UUID with hyphens. */
export function blobName({ id, part }: BlobKey): string {
  return `${id.replaceAll('-', '')}/${part}`;
}

export class PostgresBlobStore implements BlobStore {
  constructor(private readonly sql: Sql) {}

  async put({ id, part }: BlobKey, data: Uint8Array): Promise<void> {
    await this.sql.query(
      'INSERT INTO blobs VALUES ($1, $2, $3) ON CONFLICT (id, part) DO UPDATE SET data = excluded.data',
      [id, part, data],
    );
  }

  async get({ id, part }: BlobKey): Promise<Uint8Array | undefined> {
    const found = 'SELECT data FROM blobs WHERE id = $1 AND part = $2';
    return (await this.sql.query<{ data: Buffer }>(found, [id, part]))[0]?.data;
  }

  async delete(keys: BlobKey[]): Promise<void> {
    await this.sql.query(`DELETE FROM blobs WHERE ${IS_AMONG_KEYS}`, columnsOf(keys));
  }
}

const IS_AMONG_KEYS = '(id, part) IN (SELECT * FROM unnest($1::uuid[], $2::integer[]))';
const columnsOf = (keys: BlobKey[]): unknown[] => [keys.map(({ id }) => id), keys.map(({ part }) => part)];

/** Writes to one store, and still finds what was written before the cluster was given that one. */
export function withEarlier(present: BlobStore, earlier: BlobStore): BlobStore {
  return {
    put: (key, data) => present.put(key, data),
    get: async (key) => (await present.get(key)) ?? earlier.get(key),
    delete: async (keys) => void (await Promise.all([present.delete(keys), earlier.delete(keys)])),
  };
}

/**
 * A reader that keeps up with its writer is served from memory, at a fraction of the cost. Blobs are copied in and
 * out, so that the cache can use its memory again: what lives as long as they do takes a full collection to free.
 */
export function withCache(store: BlobStore): BlobStore {
  let spare: ArrayBufferLike | undefined;
  const recent = new LRUCache<string, Uint8Array>({
    max: CACHE_BYTES / LIMITS.blobBytes,
    ttl: CACHE_MS,
    ttlAutopurge: true,
    dispose: ({ buffer }) => (spare = buffer),
  });
  return {
    async put(key, data) {
      await store.put(key, data);
      const copy = new Uint8Array(spare ?? new ArrayBuffer(LIMITS.blobBytes), 0, data.length);
      spare = undefined;
      copy.set(data);
      recent.set(blobName(key), copy);
    },
    get: async (key) => recent.get(blobName(key))?.slice() ?? store.get(key),
    delete: (keys) => store.delete(keys),
  };
}

/** Deletes one batch of the blobs that no row names any more. Gives whether there may be more. */
export async function collectBlobs(sql: Sql, blobs: BlobStore): Promise<boolean> {
  const keys = await sql.query<BlobKey>('SELECT id, part FROM unused_blobs LIMIT $1', [COLLECTED_AT_ONCE]);
  if (keys.length === 0) return false;
  await blobs.delete(keys);
  await sql.query(`DELETE FROM unused_blobs WHERE ${IS_AMONG_KEYS}`, columnsOf(keys));
  return keys.length === COLLECTED_AT_ONCE;
}
