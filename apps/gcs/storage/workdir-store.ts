import { createHash, randomUUID } from 'node:crypto';
import { BerthError, type Result } from '#contracts';
import type { Database } from '#event-store';
import type { WorkdirStore } from '../core/ports.js';
import { WorkdirPartRow, WorkdirRow } from './entities.js';

const PART_BYTES = 256 * 1024;

export class PostgresWorkdirStore implements WorkdirStore {
  constructor(private readonly database: Database) {}

  async has(digest: string): Promise<boolean> {
    const used = 'UPDATE workdirs SET used_at = now() WHERE digest = $1 RETURNING digest';
    return (await this.database.query(used, [digest])).length > 0;
  }

  async read(digest: string, offset: number): Promise<Result<'workdir.read'>> {
    const [row] = await this.database.query<{ bytes: number; data: Buffer | null }>(
      `SELECT bytes, data FROM workdirs
       LEFT JOIN workdir_parts AS part ON part.upload = workdirs.upload AND start = $2::bigint WHERE digest = $1`,
      [digest, offset - (offset % PART_BYTES)],
    );
    return { data: row?.data?.toString('base64', offset % PART_BYTES) ?? '', totalBytes: row?.bytes };
  }

  /** All or nothing, but not in one transaction: a slow client must not hold a connection open. */
  async put(digest: string, body: AsyncIterable<Buffer>): Promise<void> {
    const known = await this.has(digest);
    const upload = randomUUID();
    const hash = createHash('sha256');
    let bytes = 0;
    try {
      for await (const data of inParts(body)) {
        hash.update(data);
        if (!known)
          await this.database.transaction((manager) =>
            manager.insert(WorkdirPartRow, { upload, start: bytes, data }),
          );
        bytes += data.length;
      }
      const found = hash.digest('hex');
      if (found !== digest) throw new BerthError('invalid', `digest: the body's SHA-256 is ${found}`);
      if (!known)
        await this.database.transaction((manager) =>
          manager
            .createQueryBuilder()
            .insert()
            .into(WorkdirRow)
            .values({ digest, upload, bytes })
            .orIgnore()
            .execute(),
        );
    } catch (error) {
      // After a database error the last insert may yet commit, so those parts are left to age.
      if (error instanceof BerthError) await this.discard(upload);
      throw error;
    }
    if (!known) await this.discard(upload);
  }

  /** Drops the parts that no folder uses: those of this upload, and of any that broke off long ago. */
  private async discard(upload: string): Promise<void> {
    await this.database.query(
      `DELETE FROM workdir_parts AS part WHERE (upload = $1 OR stored_at < now() - interval '1 day')
       AND NOT EXISTS (SELECT FROM workdirs WHERE workdirs.upload = part.upload)`,
      [upload],
    );
  }
}

async function* inParts(body: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  const part = Buffer.allocUnsafe(PART_BYTES);
  let filled = 0;
  for await (const piece of body)
    for (let offset = 0; offset < piece.length;) {
      const copied = piece.copy(part, filled, offset);
      offset += copied;
      filled = (filled + copied) % PART_BYTES;
      if (filled === 0) yield Buffer.from(part);
    }
  if (filled > 0) yield part.subarray(0, filled);
}
