import { createReadStream } from 'node:fs';
import { mkdir, realpath, symlink } from 'node:fs/promises';
import { dirname, resolve } from 'node:path';
import { formatBytes, LIMITS } from '#contracts';

const KINDS = new Set(['File', 'OldFile', 'Directory', 'Link']);

/** From the path of each symbolic link to its target. */
type Links = Map<string, string>;

/** Writes everything but symbolic links. After a bad entry it skips the rest, and lets the writing settle. */
async function extract(file: string, folder: string): Promise<Links> {
  const { Unpack } = await import('tar');
  const links: Links = new Map();
  const total = { bytes: 0, entries: 0 };
  const source = createReadStream(file);
  let problem: string | undefined;
  await new Promise<void>((done, fail) => {
    const unpacker = new Unpack({
      cwd: folder,
      preserveOwner: false,
      // Honest data can compress very well; the limit on the total is what counts.
      maxDecompressionRatio: Infinity,
      onwarn(code, message) {
        problem ??= message;
        if (code === 'TAR_BAD_ARCHIVE') done();
      },
      filter(path, entry) {
        if (!('type' in entry)) return false;
        total.bytes += entry.size;
        total.entries++;
        if (total.bytes > LIMITS.workdirUnpackedBytes)
          unpacker.abort(new Error(`it expands to more than ${formatBytes(LIMITS.workdirUnpackedBytes)}`));
        // The folder itself may be an entry too.
        else if (total.entries > LIMITS.workdirEntries + 1)
          unpacker.abort(new Error(`it has more than ${LIMITS.workdirEntries} files`));
        else if (entry.type === 'SymbolicLink') links.set(path, entry.linkpath ?? '');
        else if (!KINDS.has(entry.type)) problem ??= `${path} is not a file, folder or link`;
        if (entry.mode !== undefined) entry.mode &= 0o777;
        return problem === undefined && KINDS.has(entry.type);
      },
    });
    unpacker.on('error', fail).on('close', done);
    source.on('error', fail).pipe(unpacker);
  }).finally(() => source.destroy());
  if (problem !== undefined) throw new Error(problem);
  return links;
}

/**
 * Unpacks a .tar.gz into an empty folder, and never writes outside it.
 *
 * A link may point anywhere, as a virtual environment's do. Links are made last, so nothing is written
 * through one.
 */
export async function unpack(file: string, into: string): Promise<void> {
  const folder = await realpath(into);
  const links = await extract(file, folder);
  for (const name of links.keys()) {
    if (!resolve(folder, name).startsWith(`${folder}/`)) throw new Error(`${name} lies outside the folder`);
    // With every parent made first, a link that another link lies under finds its place taken.
    await mkdir(dirname(resolve(folder, name)), { recursive: true });
  }
  for (const [name, target] of links) await symlink(target, resolve(folder, name));
}
