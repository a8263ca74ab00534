/**
 * Shipped folders and results are .tar.gz files with pax headers, which any tar can open.
 *
 * The `tar` package codes the header blocks, but not the names: it reads them as UTF-8 lines, so a name in Latin-1, or
 * a long one with a newline, would arrive as another name.
 */

export type Content = AsyncIterable<Buffer>;

interface Attributes {
  /** Relative, with no `.` or `..`, and spelled as names.ts says. */
  path: string;
  mode: number;
  mtimeMs: number;
}

export type ArchiveEntry =
  | (Attributes & { kind: 'file'; sizeBytes: number; content: Content })
  | (Attributes & { kind: 'folder' })
  | (Attributes & { kind: 'link'; target: string })
  | (Attributes & { kind: 'hard-link'; target: string })
  | { kind: 'deleted'; path: string };

export const BLOCK_BYTES = 512;
export const NAME_FIELD = { start: 0, bytes: 100 };
export const TARGET_FIELD = { start: 157, bytes: 100 };

/** A deletion is an entry for the top folder with this comment and the path, which other programs pass over. */
export const DELETED = 'berth deleted ';

export function paddingOf(sizeBytes: number): number {
  return (BLOCK_BYTES - (sizeBytes % BLOCK_BYTES)) % BLOCK_BYTES;
}
