import { existsSync } from 'node:fs';
import { chmod, mkdir, mkdtemp, rename, rm } from 'node:fs/promises';
import { homedir } from 'node:os';
import { join } from 'node:path';

/** Where packages come from. Nothing is installed on the machine, and no service starts. */
export interface PackageSource {
  isAvailable(): boolean;
  /** Makes the folder `root` from the package's files. `scratch` is for downloads. */
  unpack(name: string, root: string, scratch: string): Promise<void>;
}

/** Root's is outside its home, because the account that runs Postgres must reach the programs. */
export function cacheFolder(): string {
  if (process.env.BERTH_CACHE_DIR) return process.env.BERTH_CACHE_DIR;
  if (process.getuid?.() === 0) return '/var/cache/berth';
  return join(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'berth');
}

/** The package's folder in the cache appears whole or not at all. */
export async function cachePackage(source: PackageSource, name: string): Promise<void> {
  const cache = cacheFolder();
  if (await mkdir(cache, { recursive: true })) await chmod(cache, 0o755);
  const scratch = await mkdtemp(join(cache, '.download-'));
  try {
    const root = join(scratch, 'root');
    await source.unpack(name, root, scratch);
    await rename(root, join(cache, name)).catch((error: unknown) => {
      // Whoever finishes first wins; the others use that copy.
      if (!existsSync(join(cache, name))) throw error;
    });
  } finally {
    await rm(scratch, { recursive: true, force: true });
  }
}
