// Finds the files that live in memory and that processes hold open or mapped. To the kernel a memfd, a shared
// anonymous mapping, a System V segment and an anonymous huge page are all such files, on mounts of its own.
import { statfsSync, statSync } from 'node:fs';
import { setImmediate as yieldTurn } from 'node:timers/promises';
import { statValue } from '#domain/admission';
import { entriesOf, linkAt, readText } from '../read-text.js';
import { type LiveProcess, readSlowText, sumBytes } from './address-spaces.js';

const HUGETLBFS_MAGIC = 0x958458f6;
const BLOCK_BYTES = 512;
const O_ACCMODE = 3;
const DESCRIPTORS_PER_TURN = 256;
const ON_KERNEL_MOUNT =
  /^(\/(memfd:.*|dev\/zero|SYSV[0-9a-f]{8}|anon_hugepage) \(deleted\)|\[anon_shmem:.*)$/;
const MAPPING = /^([0-9a-f]+)-([0-9a-f]+) .(.).(.) \S+ (\w+):(\w+) (\d+) +([/[].*)$((?:\n[A-Z].*)*)/gm;

export interface Inode {
  /** Its device as `mountinfo` spells it, and its number. */
  key: string;
  /** Holes do not count. */
  allocatedBytes: number;
  /** 0 where the kernel does not record it. */
  bornAtMs: number;
  uid: number;
  named: boolean;
  huge: boolean;
}

export interface MemoryFile {
  path: string;
  /** Only a privileged worker can look at a file through its mapping. */
  inode?: Inode;
  writable: boolean;
  huge: boolean;
  /** The sum of its mappings' shares, which are read only when the inode does not tell. */
  mappedBytes: number;
  /** The most that one mapping has of pages for which the kernel gives no shares: swapped or huge ones. */
  commonBytes: number;
}

function inodeAt(path: string): Inode | undefined {
  try {
    const stats = statSync(path, { bigint: true });
    if (!stats.isFile()) return undefined;
    const [major, minor] = [
      (stats.dev >> 8n) & 0xfffn,
      (stats.dev & 0xffn) | ((stats.dev >> 12n) & 0xfff00n),
    ];
    return {
      key: `${major}:${minor}/${stats.ino}`,
      allocatedBytes: Number(stats.blocks) * BLOCK_BYTES,
      bornAtMs: Number(stats.birthtimeMs),
      uid: Number(stats.uid),
      named: stats.nlink > 0n,
      huge: statfsSync(path).type >>> 0 === HUGETLBFS_MAGIC,
    };
  } catch {
    return undefined;
  }
}

/** In a sandbox or an image, a path does not lead where it does for the worker. */
export function inodeByName(key: string, path: string, processes: LiveProcess[]): Inode | undefined {
  const roots = ['', ...processes.slice(0, 1).map(({ folder }) => `${folder}/root`)];
  return roots.map((root) => inodeAt(root + path)).find((inode) => inode?.key === key);
}

export const segmentKey = (id: string | number): string => `sysv/${id}`;

interface Mount {
  id: number;
  device: string;
  /** As far as its first escaped character. */
  path: string;
}

/** Those that live in memory. No other is touched, since its server may hang. */
function memoryMounts(folder: string): Mount[] {
  const lines = readText(`${folder}/mountinfo`)?.matchAll(
    /^(\d+) \d+ (\S+) \S+ ([^\s\\]+).* - (?:tmpfs|ramfs|hugetlbfs) /gm,
  );
  return [...(lines ?? [])].map(([, id, device = '', path = '']) => ({ id: Number(id), device, path }));
}

class Search {
  readonly files = new Map<string, MemoryFile>();
  private readonly mountsByNamespace = new Map<string, Mount[]>();

  async addOpen(process: LiveProcess): Promise<void> {
    const mounts = this.mountsOf(process);
    for (const [index, descriptor] of entriesOf(`${process.folder}/fd`).entries()) {
      if ((index + 1) % DESCRIPTORS_PER_TURN === 0) await yieldTurn();
      const link = `${process.folder}/fd/${descriptor}`;
      const path = linkAt(link);
      const onKernelMount = ON_KERNEL_MOUNT.test(path);
      // The path only spares most files a second read. Under chroot, it does not begin with its mount's.
      if (!onKernelMount && !mounts.some((mount) => path.includes(mount.path))) continue;
      const info = readText(`${process.folder}/fdinfo/${descriptor}`);
      const mountId = statValue(info, 'mnt_id');
      if (!onKernelMount && !mounts.some(({ id }) => id === mountId)) continue;
      const inode = inodeAt(link);
      if (!inode) continue;
      const file = this.fileAt(inode.key, path);
      file.inode = inode;
      file.huge ||= inode.huge;
      file.writable ||=
        (Number.parseInt(/^flags:\s*(\d+)/m.exec(info ?? '')?.[1] ?? '0', 8) & O_ACCMODE) !== 0;
    }
  }

  async addMapped(process: LiveProcess): Promise<void> {
    let allKnown = true;
    for (const { file, range, writable } of await this.mappingsOf(process, 'maps')) {
      file.inode ??= inodeAt(`${process.folder}/map_files/${range}`);
      file.huge ||= file.inode?.huge ?? false;
      file.writable ||= writable;
      allKnown &&= file.inode !== undefined || hasName(file);
    }
    // The inode of a private mapping of huge pages does not count them.
    if (allKnown && sumBytes(process.status, 'HugetlbPages') === 0) return;
    for (const { file, shared, sizes } of await this.mappingsOf(process, 'smaps')) {
      file.huge ||= sumBytes(sizes, 'Private_Hugetlb', 'Shared_Hugetlb') > 0;
      file.mappedBytes += Math.max(
        0,
        sumBytes(sizes, 'Pss', 'Private_Hugetlb') - sumBytes(sizes, 'Anonymous'),
      );
      const commonBytes = sumBytes(sizes, 'Shared_Hugetlb') + (shared ? sumBytes(sizes, 'Swap') : 0);
      file.commonBytes = Math.max(file.commonBytes, commonBytes);
    }
  }

  private async mappingsOf(
    process: LiveProcess,
    listing: 'maps' | 'smaps',
  ): Promise<{ file: MemoryFile; range: string; shared: boolean; writable: boolean; sizes?: string }[]> {
    const text = (await readSlowText(`${process.folder}/${listing}`)) ?? '';
    const devices = new Set(this.mountsOf(process).map(({ device }) => device));
    return [...text.matchAll(MAPPING)].flatMap((match) => {
      const [, from, to, write, share, major = '', minor = '', inode = '', path = '', sizes] = match;
      const device = `${Number.parseInt(major, 16)}:${Number.parseInt(minor, 16)}`;
      if (!ON_KERNEL_MOUNT.test(path) && !devices.has(device)) return [];
      const file = this.fileAt(path.startsWith('/SYSV') ? segmentKey(inode) : `${device}/${inode}`, path);
      const range = `${from}-${to}`.replace(/\b0+/g, '');
      return { file, range, shared: share === 's', writable: share === 's' && write === 'w', sizes };
    });
  }

  private fileAt(key: string, path: string): MemoryFile {
    const file = this.files.get(key) ?? {
      path,
      writable: false,
      huge: false,
      mappedBytes: 0,
      commonBytes: 0,
    };
    this.files.set(key, file);
    return file;
  }

  private mountsOf({ folder }: LiveProcess): Mount[] {
    const namespace = linkAt(`${folder}/ns/mnt`);
    const mounts = this.mountsByNamespace.get(namespace) ?? memoryMounts(folder);
    this.mountsByNamespace.set(namespace, mounts);
    return mounts;
  }
}

/** Each file once, by its device and inode, however many of the processes hold it. */
export async function memoryFilesOf(processes: LiveProcess[]): Promise<Map<string, MemoryFile>> {
  const search = new Search();
  for (const process of processes) await search.addOpen(process);
  for (const process of processes) await search.addMapped(process);
  return search.files;
}

export function hasName({ inode, path }: MemoryFile): boolean {
  return !ON_KERNEL_MOUNT.test(path) && (inode?.named ?? !path.endsWith(' (deleted)'));
}
