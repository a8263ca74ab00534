import { readdirSync, readlinkSync, rmSync, symlinkSync } from 'node:fs';
import { identify, isAlive, type ProcessId } from '#servers';
import type { ClusterFolder } from './folder.js';

/*
 * One process at a time looks after a cluster. A single lock file will not do: two contenders can both find
 * it stale, and the slower then removes the lock that the quicker has just made. So each holder adds the next
 * numbered link, which only one can create, and the highest number holds the lock while its process lives.
 */

export interface LockHolder extends ProcessId {
  /** Only a supervisor may be signalled to stop the cluster. */
  role: 'supervisor' | 'caller';
}

const RELEASED = 'null';

const numbers = (folder: ClusterFolder): number[] =>
  readdirSync(folder.at('lock')).map(Number).filter(Number.isInteger);
const highest = (folder: ClusterFolder): number => Math.max(0, ...numbers(folder));

function holderAt(folder: ClusterFolder, number: number): LockHolder | undefined {
  const holder =
    number > 0 && (JSON.parse(readlinkSync(folder.at('lock', String(number)))) as LockHolder | null);
  return holder && isAlive(holder) ? holder : undefined;
}

export function lockHolder(folder: ClusterFolder): LockHolder | undefined {
  try {
    return holderAt(folder, highest(folder));
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === 'ENOENT') return undefined;
    throw error;
  }
}

/** The function that releases the lock, or nothing when someone else has it. Ending releases it too. */
export function tryLock(folder: ClusterFolder, role: LockHolder['role']): (() => void) | undefined {
  const link = (number: number): string => folder.at('lock', String(number));
  const mine = highest(folder) + 1;
  try {
    if (holderAt(folder, mine - 1)) return undefined;
    symlinkSync(JSON.stringify({ ...identify(process.pid), role }), link(mine));
  } catch (error) {
    if (['EEXIST', 'ENOENT'].includes((error as NodeJS.ErrnoException).code ?? '')) return undefined;
    throw error;
  }
  if (highest(folder) !== mine) return undefined;
  for (const number of numbers(folder)) if (number < mine) rmSync(link(number), { force: true });
  return () => symlinkSync(RELEASED, link(mine + 1));
}
