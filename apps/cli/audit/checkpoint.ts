import { existsSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { gunzipSync, gzipSync } from 'node:zlib';
import { BerthError, formatCause } from '#contracts';
import { booksVersion, type Books } from '#domain/audit';
import { packageVersion } from '../version.js';
import type { Line } from './source.js';

const FORMAT = 'berth audit checkpoint';

export interface Restore {
  position: number;
  lostPosition?: number;
}

/** All that `verify` knows at a head. The books have that head's position and hash. */
export interface Checkpoint {
  books: Record<Line['store'], Books>;
  restores: Restore[];
  /** The latest of the hashes that the chain was seen to pass through: earlier heads, and those of `--head`. */
  hashes: string[];
}

interface Stored extends Checkpoint {
  format: string;
  release: string;
  booksVersion: string;
}

/** The checksum of gzip shows a file that is damaged or cut short. */
function parse(bytes: Buffer): Partial<Stored> | undefined {
  try {
    return JSON.parse(gunzipSync(bytes).toString()) as Partial<Stored>;
  } catch {
    return undefined;
  }
}

function refuse(file: string, cause: string): never {
  throw new BerthError('invalid', `--checkpoint: ${file} ${cause}`);
}

/** Nothing, if there is no such file yet. */
export function readCheckpoint(file: string): Checkpoint | undefined {
  if (!existsSync(file)) return undefined;
  const stored = parse(readFileSync(file));
  const remedy = 'name a new file, to verify from the first event';
  if (stored?.format !== FORMAT)
    refuse(file, `is damaged, or is no checkpoint of "berth audit verify"; ${remedy}`);
  if (stored.release !== packageVersion() || stored.booksVersion !== booksVersion())
    refuse(
      file,
      `was written by another build of Berth (${stored.release}), whose checks may differ; ${remedy}`,
    );
  return stored as Stored;
}

/** The file is replaced whole or not at all. It holds the specs of live jobs, so only its owner may read it. */
export function writeCheckpoint(file: string, checkpoint: Checkpoint): void {
  const stored: Stored = {
    format: FORMAT,
    release: packageVersion(),
    booksVersion: booksVersion(),
    ...checkpoint,
  };
  const [bytes, partial] = [gzipSync(JSON.stringify(stored), { level: 1 }), `${file}.${process.pid}.partial`];
  try {
    writeFileSync(partial, bytes, { mode: 0o600, flush: true });
    renameSync(partial, file);
  } catch (error) {
    refuse(file, `cannot be written: ${formatCause(error)}`);
  }
}
