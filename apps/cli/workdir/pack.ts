import { closeSync, openSync, readdirSync, readlinkSync, readSync, statSync } from 'node:fs';
import {
  byPath,
  bytesOfPath,
  pathOfBytes,
  spellPath,
  writeArchive,
  type ArchiveEntry,
  type Content,
} from '#client/node';
import { BerthError, formatBytes, LIMITS } from '#contracts';
import { note } from '../output/print.js';
import { Listing, type Listed } from './listing.js';

export interface PackLimits {
  workdirBytes: number;
  workdirUnpackedBytes: number;
  workdirEntries: number;
}

/** Any fixed time gives equal folders equal digests; zip, and so Python wheels, refuse one before 1980. */
const FIXED_TIME_MS = Date.UTC(2000, 0, 1);
const PIECE_BYTES = 256 * 1024;

const sizeOf = ({ stat }: Listed): number => (stat.isFile() ? stat.size : 0);

function tooLarge(folder: string, limit: string, listed: Listed[]): BerthError {
  const largest = listed.toSorted((a, b) => sizeOf(b) - sizeOf(a)).slice(0, 3);
  const names = largest.map((each) => `${spellPath(each.path)} (${formatBytes(sizeOf(each))})`).join(', ');
  const advice = `Its largest files are ${names}. List what the job does not need in .gitignore, and have git untrack it.`;
  return new BerthError('too-large', `the workdir ${folder} is over the limit of ${limit}. ${advice}`);
}

/** It asks for a byte more than was listed, so that a file which has grown is noticed. */
async function* contentOf(file: Buffer, sizeBytes: number): Content {
  const descriptor = openSync(file, 'r');
  try {
    for (;;) {
      const piece = Buffer.allocUnsafe(Math.min(sizeBytes + 1, PIECE_BYTES));
      const readBytes = readSync(descriptor, piece);
      if (readBytes === 0) return;
      yield piece.subarray(0, readBytes);
    }
  } finally {
    closeSync(descriptor);
  }
}

function* entriesOf(root: string, listed: Listed[]): Generator<ArchiveEntry> {
  yield { kind: 'folder', path: '', mode: 0o700, mtimeMs: FIXED_TIME_MS };
  for (const { path, stat } of listed.toSorted(byPath)) {
    const file = bytesOfPath(root, path);
    // The umask of one machine should not open a file to the users of another.
    const attributes = { path, mode: (stat.mode & 0o755) | 0o600, mtimeMs: FIXED_TIME_MS };
    if (stat.isDirectory()) yield { kind: 'folder', ...attributes };
    else if (stat.isSymbolicLink())
      yield { kind: 'link', ...attributes, target: pathOfBytes(readlinkSync(file, 'buffer')) };
    else yield { kind: 'file', ...attributes, sizeBytes: stat.size, content: contentOf(file, stat.size) };
  }
}

/** A .tar.gz that depends only on names, contents and modes. Links are kept as links, never followed. */
export async function packFolder(
  folder: string,
  limits: PackLimits = LIMITS,
  warn = note,
): Promise<Uint8Array<ArrayBuffer>> {
  if (!statSync(folder, { throwIfNoEntry: false })?.isDirectory())
    throw new BerthError('invalid', `the workdir ${folder} is not a folder`);
  const listing = new Listing(folder, warn);
  const listed: Listed[] = [];
  let unpackedBytes = 0;
  for (const each of listing) {
    unpackedBytes += sizeOf(each);
    if (listed.push(each) > limits.workdirEntries)
      throw tooLarge(folder, `${limits.workdirEntries} files`, listed);
    if (unpackedBytes > limits.workdirUnpackedBytes)
      throw tooLarge(folder, `${formatBytes(limits.workdirUnpackedBytes)} unpacked`, listed);
  }

  if (listed.length === 0 && readdirSync(folder).some((name) => name !== '.git'))
    warn(`all that is in ${folder} is ignored, so the job starts in an empty folder`);

  const parts: Buffer[] = [];
  let packedBytes = 0;
  for await (const part of writeArchive(entriesOf(listing.root, listed))) {
    packedBytes += part.length;
    if (packedBytes > limits.workdirBytes)
      throw tooLarge(folder, `${formatBytes(limits.workdirBytes)} compressed`, listed);
    parts.push(part);
  }
  return Buffer.concat(parts);
}
