import { pipeline } from 'node:stream';
import { createGunzip } from 'node:zlib';
import type { Header } from 'tar';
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
import { pathOfBytes, spellPath } from './names.js';

const PREFIX_FIELD = { start: 345, bytes: 155 };
const MAGIC_FIELD = { start: 257, bytes: 6 };
const MAX_EXTENSION_BYTES = 1024 * 1024;

/** What the headers ahead of an entry say about it, by the keys of pax. */
type Extensions = Partial<Record<string, string>>;

const damaged = (cause: string): BerthError => new BerthError('bad-archive', cause);

class ByteReader {
  offset = 0;
  private held: Buffer = Buffer.alloc(0);

  constructor(private readonly source: AsyncIterator<Buffer>) {}

  async hasMore(): Promise<boolean> {
    while (this.held.length === 0) {
      const next = await this.source.next();
      if (next.done) return false;
      this.held = next.value;
    }
    return true;
  }

  async *until(end: number): Content {
    while (this.offset < end) yield await this.next(end);
  }

  async skipTo(end: number): Promise<void> {
    while (this.offset < end) await this.next(end);
  }

  async skipRest(): Promise<void> {
    while (await this.hasMore()) await this.next(Infinity);
  }

  async take(bytes: number): Promise<Buffer> {
    const pieces = [];
    for (const end = this.offset + bytes; this.offset < end;) pieces.push(await this.next(end));
    return Buffer.concat(pieces);
  }

  private async next(end: number): Promise<Buffer> {
    if (!(await this.hasMore())) throw damaged('the archive is cut short');
    const piece = this.held.subarray(0, end - this.offset);
    this.held = this.held.subarray(piece.length);
    this.offset += piece.length;
    return piece;
  }
}

function textOf(block: Buffer, { start, bytes } = { start: 0, bytes: block.length }): string {
  const field = block.subarray(start, start + bytes);
  return pathOfBytes(field.includes(0) ? field.subarray(0, field.indexOf(0)) : field);
}

function readPax(body: Buffer, into: Extensions): void {
  for (let rest = body; rest.length > 0;) {
    const [start, length, key = ''] = /^(\d+) ([^=]+)=/.exec(rest.toString('latin1', 0, 512)) ?? [];
    const end = Number(length);
    if (!start || end <= start.length || end > rest.length) throw damaged('a pax header is damaged');
    if (/^(path|linkpath|size|mtime|comment)$/.test(key))
      into[key] = textOf(rest.subarray(start.length, end - 1));
    rest = rest.subarray(end);
  }
}

function inside(path: string): string {
  const names = path.split('/').filter((name) => name !== '' && name !== '.');
  if (path.startsWith('/') || names.includes('..'))
    throw damaged(`${spellPath(path)} lies outside the folder`);
  return names.join('/');
}

function entryOf(
  block: Buffer,
  header: Header,
  extended: Extensions,
  file: { sizeBytes: number; content: Content },
): ArchiveEntry {
  const prefix = textOf(block, MAGIC_FIELD) === 'ustar' ? textOf(block, PREFIX_FIELD) : '';
  const path = inside(extended.path ?? (prefix && `${prefix}/`) + textOf(block, NAME_FIELD));
  const target = extended.linkpath ?? textOf(block, TARGET_FIELD);
  const mtimeMs = Math.round(Number(extended.mtime) * 1000) || header.mtime?.getTime() || 0;
  const attributes = { path, mtimeMs, mode: (header.mode ?? 0o644) & 0o777 };
  if (extended.comment?.startsWith(DELETED))
    return { kind: 'deleted', path: inside(extended.comment.slice(DELETED.length)) };
  switch (header.type) {
    case 'File':
    case 'OldFile':
      return { kind: 'file', ...attributes, ...file };
    case 'Directory':
      return { kind: 'folder', ...attributes };
    case 'SymbolicLink':
      return { kind: 'link', ...attributes, target };
    case 'Link':
      return { kind: 'hard-link', ...attributes, target: inside(target) };
    default:
      throw damaged(`${spellPath(path)} is not a file, folder or link`);
  }
}

async function* entriesOf(reader: ByteReader): AsyncGenerator<ArchiveEntry> {
  const { Header } = await import('tar');
  let extended: Extensions = {};
  do {
    const block = await reader.take(BLOCK_BYTES);
    const header = new Header(block);
    if (header.nullBlock) break;
    const extension = /^(ExtendedHeader|GlobalExtendedHeader|NextFileHasLong\w+)$/.test(header.type);
    const sizeBytes = Number((extension ? undefined : extended.size) ?? header.size ?? 0);
    if (!header.cksumValid || !Number.isSafeInteger(sizeBytes) || sizeBytes < 0)
      throw damaged('it is not a tar archive, or a header is damaged');
    const end = reader.offset + sizeBytes;
    if (!extension) {
      const entry = entryOf(block, header, extended, { sizeBytes, content: reader.until(end) });
      extended = {};
      if (entry.path) yield entry;
      else if (entry.kind !== 'folder') throw damaged('an entry has no name');
    } else if (sizeBytes > MAX_EXTENSION_BYTES) throw damaged('a header is too long');
    else if (header.type === 'ExtendedHeader') readPax(await reader.take(sizeBytes), extended);
    else if (header.type === 'NextFileHasLongPath') extended.path = textOf(await reader.take(sizeBytes));
    else if (header.type === 'NextFileHasLongLinkpath')
      extended.linkpath = textOf(await reader.take(sizeBytes));
    await reader.skipTo(end + paddingOf(sizeBytes));
  } while (await reader.hasMore());
  // The checksums come last.
  await reader.skipRest();
}

/**
 * The entries of a .tar.gz, without the top folder. No path leads outside, though one may lie behind a link that the
 * archive holds. A file's content can be read until the next entry is asked for.
 */
export async function* readArchive(source: AsyncIterable<Uint8Array>): AsyncGenerator<ArchiveEntry> {
  // An error reaches the reader through `tar`.
  const tar = pipeline(source, createGunzip({ chunkSize: 256 * 1024 }), () => {});
  try {
    yield* entriesOf(new ByteReader(tar[Symbol.asyncIterator]()));
  } finally {
    tar.destroy();
  }
}
