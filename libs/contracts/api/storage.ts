import { z } from 'zod';
import { count } from '../names.js';

/** What gcs keeps. Each byte is counted once in `database`, and once more in `blobStore` if that is in the database. */
export const storageUsage = z.strictObject({
  /** On disk, with indexes and the room that deleted rows have left. The parts add up to `totalBytes`. */
  database: z.strictObject({
    totalBytes: count,
    ledgerBytes: count,
    readModelBytes: count,
    snapshotsBytes: count,
    /** Small chunks, and the rows that name the others. */
    outputBytes: count,
    blobsBytes: count,
    repliesBytes: count,
    otherBytes: count,
  }),
  /** As they were put. In a large store, all but `archiveBytes` are estimated from a sample. */
  blobStore: z.strictObject({
    kind: z.enum(['database', 's3']),
    outputBytes: count,
    inputBytes: count,
    /** Shipped folders, environments, parameters and results. */
    filesBytes: count,
    archiveBytes: count,
  }),
  /** The events up to this one are in the archive. */
  archivedPosition: count,
});
export type StorageUsage = z.infer<typeof storageUsage>;
