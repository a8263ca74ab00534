import { createReadStream, fstatSync, statSync } from 'node:fs';
import type { Readable } from 'node:stream';
import { isatty } from 'node:tty';
import { LIMITS } from '#contracts';
import { readTerminal } from './terminal.js';

export type InputKind = 'terminal' | 'pipe' | 'file';

/** Nothing for /dev/null, which Node also puts in place of a closed descriptor. */
export function kindOfInput(): InputKind | undefined {
  if (isatty(0)) return 'terminal';
  const stats = fstatSync(0);
  if (stats.isFIFO() || stats.isSocket()) return 'pipe';
  return stats.isCharacterDevice() && stats.rdev === statSync('/dev/null').rdev ? undefined : 'file';
}

/** Our standard input. Destroying the stream lets the process exit. */
export function openInput(kind: InputKind): Readable {
  if (kind === 'terminal') return readTerminal();
  // Node's own stream would take a folder or a block device for an empty file.
  if (kind === 'file')
    return createReadStream('', { fd: 0, autoClose: false, highWaterMark: LIMITS.packetBodyBytes });
  return process.stdin;
}
