import { existsSync } from 'node:fs';
import { chmod, mkdir, mkdtemp, readdir, rename, rm, writeFile } from 'node:fs/promises';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { execute } from '../process/program.js';

/** Postgres pulls these in for its JIT compiler and for Debian's cluster scripts; Berth uses neither. */
const UNUSED_LIBRARIES = /llvm|libz3|perl|libc-l10n/;

/** Root's is outside its home, because the account that runs Postgres must reach the programs. */
export function cacheFolder(): string {
  if (process.env.BERTH_CACHE_DIR) return process.env.BERTH_CACHE_DIR;
  if (process.getuid?.() === 0) return '/var/cache/berth';
  return join(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'berth');
}

export const hasApt = (): boolean => existsSync('/usr/bin/apt-get') && existsSync('/usr/bin/dpkg');

const aptGet = (cwd: string, args: string[]): Promise<string> =>
  execute({ command: '/usr/bin/apt-get', args: ['-q', ...args], env: { LC_ALL: 'C' } }, { cwd });

/** Fetches the server's own package and those libraries of it that this machine lacks. */
async function download(folder: string, name: string, options: string[]): Promise<void> {
  const plan = await aptGet(folder, [...options, '--simulate', '--no-install-recommends', 'install', name]);
  const packages = [
    ...plan.matchAll(/^Inst (lib\S+|postgresql-(?:client-)?\d+|chromium-common|fonts-\S+) /gm),
  ]
    .map(([, found = '']) => found)
    .filter((found) => !UNUSED_LIBRARIES.test(found));
  await aptGet(folder, [...options, 'download', name, ...packages]);
}

/** Package lists of our own, since the system's may be empty or stale and only root can refresh them. */
async function freshLists(folder: string): Promise<string[]> {
  await mkdir(join(folder, 'lists/partial'), { recursive: true });
  const hooks = ['Pre-Invoke', 'Post-Invoke', 'Post-Invoke-Success'];
  await writeFile(join(folder, 'apt.conf'), hooks.map((hook) => `#clear APT::Update::${hook};\n`).join(''));
  const options = ['-c', 'apt.conf', '-o', `Dir::State::Lists=${folder}/lists`, '-o', `Dir::Cache=${folder}`];
  // One broken source fails the update, though the others may hold the package; the download decides.
  await aptGet(folder, [...options, 'update']).catch(() => undefined);
  return options;
}

/** Unpacks a package into the cache: nothing is installed, and no service starts. */
export async function unpackPackage(name: string): Promise<void> {
  const cache = cacheFolder();
  if (await mkdir(cache, { recursive: true })) await chmod(cache, 0o755);
  const folder = await mkdtemp(join(cache, '.download-'));
  try {
    await download(folder, name, []).catch(async () => download(folder, name, await freshLists(folder)));
    const root = join(folder, 'root');
    for (const file of await readdir(folder))
      if (file.endsWith('.deb'))
        await execute({ command: '/usr/bin/dpkg', args: ['-x', join(folder, file), root] });
    await rename(root, join(cache, name)).catch((error: unknown) => {
      // Whoever finishes first wins; the others use that copy.
      if (!existsSync(join(cache, name))) throw error;
    });
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}
