import { type Cgroup, cgroupFolder, type ReadFile, statValue } from './cgroup.js';

const FILES = {
  2: {
    limit: 'memory.max',
    usage: 'memory.current',
    inactive: 'inactive_file',
    dirty: 'file_dirty',
    writeback: 'file_writeback',
  },
  1: {
    limit: 'memory.limit_in_bytes',
    usage: 'memory.usage_in_bytes',
    inactive: 'total_inactive_file',
    dirty: 'total_dirty',
    writeback: 'total_writeback',
  },
} as const;

export interface MemoryLimit {
  bytes: number;
  /** The cgroup that sets it: the worker's, or an ancestor. */
  setBy: Cgroup;
}

/** Neither `max` nor the 19 digits with which cgroup v1 says "no limit" are a number here. */
function readBytes(read: ReadFile, path: string): number | undefined {
  const text = read(path)?.trim() ?? '';
  return /^\d+$/.test(text) && Number.isSafeInteger(Number(text)) ? Number(text) : undefined;
}

/** The nearest finite limit, walking up from the cgroup. */
export function memoryLimit(read: ReadFile, cgroup: Cgroup | undefined): MemoryLimit | undefined {
  if (!cgroup) return undefined;
  for (let depth = cgroup.path.length; depth >= 0; depth--) {
    const setBy = { ...cgroup, path: cgroup.path.slice(0, depth) };
    const bytes = readBytes(read, `${cgroupFolder(setBy)}/${FILES[cgroup.version].limit}`);
    if (bytes !== undefined) return { bytes, setBy };
  }
  return undefined;
}

/**
 * Usage less the cache that the kernel can drop at once.
 *
 * The two figures come from different files. Had the cache grown after usage was read, or been reclaimed
 * before, more would be subtracted than usage held, and room would appear that does not exist. So usage
 * is read on both sides of the statistics, and the larger counts.
 */
function workingSetBytes(read: ReadFile, cgroup: Cgroup): number | undefined {
  const files = FILES[cgroup.version];
  const folder = cgroupFolder(cgroup);
  const before = readBytes(read, `${folder}/${files.usage}`);
  const stat = read(`${folder}/memory.stat`);
  const after = readBytes(read, `${folder}/${files.usage}`);
  if (before === undefined && after === undefined) return undefined;
  const figure = (key: string): number => statValue(stat, key) ?? 0;
  const droppable = Math.max(0, figure(files.inactive) - figure(files.dirty) - figure(files.writeback));
  return Math.max(0, Math.max(before ?? 0, after ?? 0) - droppable);
}

/** Undefined when the files do not say. */
export function freeMemoryBytes(read: ReadFile, cgroup: Cgroup | undefined): number | undefined {
  const limit = memoryLimit(read, cgroup);
  if (!limit) {
    const availableKib = statValue(read('/proc/meminfo'), 'MemAvailable');
    return availableKib === undefined ? undefined : Math.min(availableKib * 1024, Number.MAX_SAFE_INTEGER);
  }
  const used = workingSetBytes(read, limit.setBy);
  return used === undefined ? undefined : Math.max(0, limit.bytes - used);
}

/**
 * Under a limit of its own, whatever an idle worker seems to use is its own to give back, and waiting would
 * free nothing. Under a shared limit it may be somebody else's.
 *
 * `belongs` tells the worker's processes from strangers in the same cgroup.
 */
export function admitsWhenIdle(
  read: ReadFile,
  cgroup: Cgroup | undefined,
  belongs: (pid: number) => boolean,
): boolean {
  if (!cgroup || memoryLimit(read, cgroup)?.setBy.path.length !== cgroup.path.length) return false;
  const members = read(`${cgroupFolder(cgroup)}/cgroup.procs`)?.match(/^\d+$/gm) ?? [];
  return members.every((pid) => belongs(Number(pid)));
}
