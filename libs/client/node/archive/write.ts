import { isUtf8 } from 'node:buffer';
import { pipeline } from 'node:stream';
import { createGzip } from 'node:zlib';
import type { HeaderData } from 'tar';
import { BerthError } from '#contracts';
import {
  BLOCK_BYTES,
  DELETED,
  NAME_FIELD,
  paddingOf,
  TARGET_FIELD,
  type ArchiveEntry,
  type Content,
} from './format.js';
import { bytesOfPath, spellPath } from './names.js';

type Entries = Iterable<ArchiveEntry> | AsyncIterable<ArchiveEntry>;

const TYPES = { file: 'File', folder: 'Directory', link: 'SymbolicLink', 'hard-link': 'Link' } as const;
/** Each piece costs a trip to the thread that compresses. */
const PIECE_BYTES = 128 * 1024;

/** A record starts with its own length, digits included. */
function paxRecord(key: string, value: string): Buffer {
  const rest = bytesOfPath(` ${key}=${value}\n`);
  const digits = String(rest.length + String(rest.length).length).length;
  return Buffer.concat([Buffer.from(String(rest.length + digits)), rest]);
}

function describe(entry: ArchiveEntry): { header: HeaderData; pax: Record<string, string> } {
  if (entry.kind === 'deleted')
    return { header: { type: 'Directory', path: './', mode: 0o755 }, pax: { comment: DELETED + entry.path } };
  const pax: Record<string, string> = {};
  const fit = (key: string, name: string, fieldBytes: number): string => {
    if (name.length < fieldBytes && /^[ -~]*$/.test(name)) return name;
    if (!isUtf8(bytesOfPath(name))) pax.hdrcharset = 'BINARY';
    pax[key] = name;
    return name.replace(/[^ -~]/g, '_').slice(0, fieldBytes - 1);
  };
  const mtimeMs = Math.max(Math.floor(entry.mtimeMs), 0);
  if (mtimeMs % 1000) pax.mtime = (mtimeMs / 1000).toFixed(3);
  const header: HeaderData = {
    type: TYPES[entry.kind],
    path: fit('path', entry.kind === 'folder' ? `${entry.path || '.'}/` : entry.path, NAME_FIELD.bytes),
    linkpath: 'target' in entry ? fit('linkpath', entry.target, TARGET_FIELD.bytes) : undefined,
    mode: entry.mode,
    mtime: new Date(mtimeMs),
    size: entry.kind === 'file' ? entry.sizeBytes : 0,
  };
  return { header, pax };
}

async function* blocksOf(entries: Entries): Content {
  const { Header } = await import('tar');
  const blockOf = (header: HeaderData): Buffer => {
    const block = Buffer.alloc(BLOCK_BYTES);
    new Header({ uid: 0, gid: 0, size: 0, mtime: new Date(0), ...header }).encode(block);
    return block;
  };
  for await (const entry of entries) {
    const { header, pax } = describe(entry);
    const records = Buffer.concat(Object.entries(pax).map(([key, value]) => paxRecord(key, value)));
    if (records.length > 0) {
      yield blockOf({ type: 'ExtendedHeader', path: 'PaxHeader', mode: 0o644, size: records.length });
      yield Buffer.concat([records, Buffer.alloc(paddingOf(records.length))]);
    }
    yield blockOf(header);
    if (entry.kind !== 'file') continue;
    let readBytes = 0;
    for await (const piece of entry.content) {
      if ((readBytes += piece.length) > entry.sizeBytes) break;
      yield piece;
    }
    if (readBytes !== entry.sizeBytes)
      throw new BerthError('changed', `${spellPath(entry.path)} changed while it was being packed`);
    yield Buffer.alloc(paddingOf(readBytes));
  }
  yield Buffer.alloc(2 * BLOCK_BYTES);
}

/** The same bytes in pieces of one size, of which only the last may be shorter. */
export async function* inPieces(source: Content, pieceBytes: number): Content {
  let held: Buffer[] = [];
  let heldBytes = 0;
  for await (const bytes of source) {
    held.push(bytes);
    if ((heldBytes += bytes.length) < pieceBytes) continue;
    let rest = Buffer.concat(held);
    for (; rest.length >= pieceBytes; rest = rest.subarray(pieceBytes)) yield rest.subarray(0, pieceBytes);
    [held, heldBytes] = [[rest], rest.length];
  }
  if (heldBytes > 0) yield Buffer.concat(held);
}

/** Equal entries give equal bytes. It reads only as fast as it is read, and compresses off the event loop. */
export function writeArchive(entries: Entries, level?: number): Content {
  const gzip = createGzip({ level, chunkSize: PIECE_BYTES });
  // An error reaches the reader through `gzip`.
  return pipeline(inPieces(blocksOf(entries), PIECE_BYTES), gzip, () => {});
}
