import { lstatSync, readdirSync, realpathSync, statSync } from 'node:fs';
import { join, relative } from 'node:path';
import { Pack } from 'tar';
import { BerthError, formatBytes, LIMITS } from '#contracts';
import { IgnoreRules } from './ignore-rules.js';

export interface PackLimits {
  workdirBytes: number;
  workdirUnpackedBytes: number;
  workdirEntries: number;
}

interface Entry {
  path: string;
  sizeBytes: number;
}

/** Any fixed time gives equal folders equal digests; zip, and so Python wheels, refuse one before 1980. */
const FIXED_TIME = new Date('2000-01-01T00:00:00Z');

function* walk(root: string, folder: string, rules: IgnoreRules): Generator<Entry> {
  for (const name of readdirSync(folder).sort()) {
    const path = join(folder, name);
    const stat = lstatSync(path);
    const shippable = stat.isFile() || stat.isDirectory() || stat.isSymbolicLink();
    if (name === '.git' || !shippable || rules.ignores(path, stat.isDirectory())) continue;
    yield { path: relative(root, path), sizeBytes: stat.isFile() ? stat.size : 0 };
    if (stat.isDirectory()) yield* walk(root, path, rules.enter(path));
  }
}

function tooLarge(folder: string, limit: string, entries: Entry[]): BerthError {
  const largest = entries.toSorted((a, b) => b.sizeBytes - a.sizeBytes).slice(0, 3);
  const listed = largest.map(({ path, sizeBytes }) => `${path} (${formatBytes(sizeBytes)})`).join(', ');
  const advice = `Its largest files are ${listed}. List what the job does not need in .gitignore.`;
  return new BerthError('too-large', `the workdir ${folder} is over the limit of ${limit}. ${advice}`);
}

/** A .tar.gz that depends only on names, contents and modes. Links are kept as links, never followed. */
export async function packFolder(
  folder: string,
  limits: PackLimits = LIMITS,
): Promise<Uint8Array<ArrayBuffer>> {
  if (!statSync(folder, { throwIfNoEntry: false })?.isDirectory())
    throw new BerthError('invalid', `the workdir ${folder} is not a folder`);
  const root = realpathSync(folder);
  const entries: Entry[] = [];
  let unpackedBytes = 0;
  for (const entry of walk(root, root, IgnoreRules.of(root))) {
    unpackedBytes += entry.sizeBytes;
    if (entries.push(entry) > limits.workdirEntries)
      throw tooLarge(folder, `${limits.workdirEntries} files`, entries);
    if (unpackedBytes > limits.workdirUnpackedBytes)
      throw tooLarge(folder, `${formatBytes(limits.workdirUnpackedBytes)} unpacked`, entries);
  }

  const pack = new Pack({
    cwd: root,
    gzip: true,
    portable: true,
    strict: true,
    noDirRecurse: true,
    mtime: FIXED_TIME,
    // Whether two equal files share an inode is an accident of this machine.
    filter: (_path, stat) => Boolean(Object.assign(stat, { nlink: 1 })),
  });
  pack.add('.');
  for (const { path } of entries) pack.add(path);
  const parts: Buffer[] = [];
  let packedBytes = 0;
  for await (const part of pack.end()) {
    packedBytes += part.length;
    if (packedBytes > limits.workdirBytes)
      throw tooLarge(folder, `${formatBytes(limits.workdirBytes)} compressed`, entries);
    parts.push(part);
  }
  return Buffer.concat(parts);
}
