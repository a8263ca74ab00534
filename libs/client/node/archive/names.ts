/**
 * A file's name is any bytes, and Node's strings lose those that are not UTF-8. In such a name, each byte above 127
 * stands here as a lone surrogate, much as in Python. Every path goes through `bytesOfPath` on its way to the system.
 */
import { isUtf8 } from 'node:buffer';

const ESCAPE_BASE = 0xdc00;
const ESCAPED = /([\udc80-\udcff])/gu;

export function pathOfBytes(bytes: Buffer): string {
  if (isUtf8(bytes)) return bytes.toString();
  const names = bytes.toString('latin1').split('/');
  return names
    .map((name) => {
      const raw = Buffer.from(name, 'latin1');
      if (isUtf8(raw)) return raw.toString();
      return name.replace(/[\x80-\xff]/g, (byte) => String.fromCharCode(ESCAPE_BASE + byte.charCodeAt(0)));
    })
    .join('/');
}

/** Joins the paths that are not empty. */
export function bytesOfPath(...paths: string[]): Buffer {
  const pieces = paths.filter(Boolean).join('/').split(ESCAPED);
  return Buffer.concat(
    pieces.map((piece, at) => (at % 2 ? Buffer.of(piece.charCodeAt(0) - ESCAPE_BASE) : Buffer.from(piece))),
  );
}

/** For messages: one line of valid Unicode, with odd bytes as `\xe9`. */
export function spellPath(path: string): string {
  return path.replace(
    /[\udc80-\udcff\p{Cc}]/gu,
    (odd) => `\\x${(odd.charCodeAt(0) & 0xff).toString(16).padStart(2, '0')}`,
  );
}

/** Paths are relative to a folder, whose own path is empty. */
export function parentOf(path: string): string {
  return path.slice(0, Math.max(path.lastIndexOf('/'), 0));
}

export function childOf(folder: string, name: string): string {
  return folder ? `${folder}/${name}` : name;
}

/** Puts every folder before what it holds. */
export function byPath(a: { path: string }, b: { path: string }): number {
  return a.path < b.path ? -1 : Number(a.path > b.path);
}
