import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, readlinkSync, rmSync, statfsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { execute } from '#servers';

const SIZE = '2g';
const SLACK_BYTES = 8 * 2 ** 20;
const OUTER_NAMESPACE = 'CHAOS_OUTER_MOUNTS';

const namespace = (): string => readlinkSync('/proc/self/ns/mnt');

export const hasOwnMounts = (): boolean =>
  process.env[OUTER_NAMESPACE] !== undefined && process.env[OUTER_NAMESPACE] !== namespace();

/** Runs this program again where it may mount what nobody else sees. Gives nothing if this user may not. */
export async function rerunWithOwnMounts(scratch: string): Promise<number | undefined> {
  const options = process.getuid?.() === 0 ? ['--mount'] : ['--map-current-user', '--keep-caps', '--mount'];
  const trial = ['sh', '-c', 'mount -t tmpfs chaos "$0" && mount -o remount,size=1m "$0"', scratch];
  if (spawnSync('unshare', [...options, ...trial]).status !== 0) return undefined;
  const env = { ...process.env, [OUTER_NAMESPACE]: namespace() };
  const child = spawn('unshare', [...options, ...process.argv], { stdio: 'inherit', env });
  for (const signal of ['SIGINT', 'SIGTERM'] as const) process.on(signal, () => child.kill(signal));
  const [code] = (await once(child, 'close')) as [number | null];
  return code ?? 1;
}

/** A file system in memory, so filling it takes nothing from the machine's disks. */
export class Disk {
  static async mount(path: string): Promise<Disk> {
    mkdirSync(path);
    await execute({ command: 'mount', args: ['-t', 'tmpfs', '-o', `size=${SIZE}`, 'chaos', path] });
    return new Disk(path);
  }

  private constructor(readonly path: string) {}

  /** Shrinks it to what is in use, and takes the rest. */
  async fill(): Promise<void> {
    const { blocks, bfree, bsize } = statfsSync(this.path);
    await this.resize(String((blocks - bfree) * bsize + SLACK_BYTES));
    this.topUp();
  }

  /** Takes what others have freed. */
  topUp(): void {
    try {
      for (;;) writeFileSync(join(this.path, 'ballast'), Buffer.alloc(SLACK_BYTES), { flag: 'a' });
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== 'ENOSPC') throw error;
    }
  }

  async free(): Promise<void> {
    rmSync(join(this.path, 'ballast'), { force: true });
    await this.resize(SIZE);
  }

  async unmount(): Promise<void> {
    await execute({ command: 'umount', args: ['--lazy', this.path] });
  }

  private async resize(size: string): Promise<void> {
    await execute({ command: 'mount', args: ['-o', `remount,size=${size}`, this.path] });
  }
}
