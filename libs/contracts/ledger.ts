import { z } from 'zod';
import { count, sha256 } from './names.js';

/** How far someone has read, and in which history. */
export const cursor = z.strictObject({ position: count, hash: sha256 });
export type Cursor = z.infer<typeof cursor>;

/** Before the first event. */
export const GENESIS: Cursor = { position: 0, hash: '0'.repeat(64) };

/** An event as it is stored: `hash` is the SHA-256, in hex, of the previous hash followed by `text`. */
export const ledgerEntry = cursor.extend({ text: z.string() });
export type LedgerEntry = z.infer<typeof ledgerEntry>;

export const snapshotHeader = cursor.extend({ chunks: count });
export type SnapshotHeader = z.infer<typeof snapshotHeader>;
