// Which files in memory are a task's own. A cgroup charges a page to whoever allocated it. /proc does not say who
// that was, so this goes by evidence, and in doubt leaves a file out: no task may be killed for another's pages.
import { uptime } from 'node:os';
import { statValue } from '#domain/admission';
import { TICK_MS } from '../processes.js';
import { readText } from '../read-text.js';
import { type LiveProcess, sumBytes } from './address-spaces.js';
import { hasName, inodeByName, type MemoryFile, memoryFilesOf, segmentKey } from './memory-files.js';

/** File times, start times and the uptime are each rounded to a tick. */
const CLOCK_SLACK_MS = 2 * TICK_MS;
/** Of a segment's time. */
const SECOND_MS = 1000;
const MAX_CLOSED_FILES = 256;
/** One task may take just as much as another frees. */
const MAX_SKIPS = 9;

interface Segment {
  creator: number;
  changedAtMs: number;
  bytes: number;
}

function systemVSegments(): Map<string, Segment> {
  const rows = readText('/proc/sysvipc/shm')?.trim().split('\n').slice(1) ?? [];
  return new Map(
    rows.map((row) => {
      const [, id = 0, , , creator = 0, ...rest] = row.trim().split(/\s+/).map(Number);
      const [changedAt = 0, resident = 0, swapped = 0] = rest.slice(-3);
      return [segmentKey(id), { creator, changedAtMs: changedAt * SECOND_MS, bytes: resident + swapped }];
    }),
  );
}

function machineSharedBytes(): number {
  const info = readText('/proc/meminfo');
  const freeHugeBytes = (statValue(info, 'HugePages_Free') ?? 0) * sumBytes(info, 'Hugepagesize');
  return sumBytes(info, 'Shmem', 'Hugetlb') - freeHugeBytes;
}

function startOf(processes: LiveProcess[]): number {
  const ticks = processes.reduce((least, { startTicks }) => Math.min(least, startTicks), Infinity);
  return Date.now() - uptime() * SECOND_MS + ticks * TICK_MS - CLOCK_SLACK_MS;
}

/** All that the processes, and the children that they have reaped, can have put into files. */
function mayHaveWrittenBytes(processes: LiveProcess[]): number {
  return processes.reduce(
    (sum, { pid, status }) =>
      sum +
      (statValue(readText(`/proc/${pid}/io`), 'wchar') ?? 0) +
      sumBytes(status, 'RssShmem', 'HugetlbPages'),
    0,
  );
}

function sizeOf({ inode, huge, mappedBytes, commonBytes }: MemoryFile): number {
  return inode && !huge
    ? inode.allocatedBytes
    : Math.max(inode?.allocatedBytes ?? 0, mappedBytes + commonBytes);
}

export class SharedMemory {
  /** By device and inode, at the last look. */
  ownNamed = new Map<string, MemoryFile>();
  /** What was decided when each was first seen, since its name and its creator may go. */
  private isOwn = new Map<string, boolean>();
  private lookedAtMs: number | undefined;
  /** Set while the task holds no such file: what the whole machine had in them at the last look. */
  private quiet: { machineBytes: number; skips: number } | undefined;

  /** `hugeBytes` is the part of `bytes` that is in hugetlb pages. */
  async measure(processes: LiveProcess[]): Promise<{ bytes: number; hugeBytes: number }> {
    const machineBytes = machineSharedBytes();
    if (this.quiet?.machineBytes === machineBytes && this.quiet.skips++ < MAX_SKIPS)
      return { bytes: 0, hugeBytes: 0 };
    const startedAtMs = startOf(processes);
    const unseenSinceMs = this.lookedAtMs ?? startedAtMs;
    this.lookedAtMs = Date.now() - CLOCK_SLACK_MS;
    const files = await memoryFilesOf(processes);
    this.addClosed(files, processes);
    const decided = this.isOwn;
    this.isOwn = new Map();
    this.ownNamed = new Map();
    let [namelessBytes, namedBytes, hugeBytes] = [0, 0, 0];

    for (const [key, { creator, changedAtMs, bytes }] of systemVSegments()) {
      const own =
        decided.get(key) === true ||
        (processes.some(({ pid }) => pid === creator) && changedAtMs + SECOND_MS > startedAtMs);
      this.isOwn.set(key, own);
      if (own) namelessBytes += bytes;
      if (own && files.get(key)?.huge) hugeBytes += bytes;
      files.delete(key);
    }

    for (const [key, file] of files) {
      const named = hasName(file);
      // An unprivileged worker cannot look through a mapping, but can by the name.
      if (named) file.inode ??= inodeByName(key, file.path, processes);
      const own =
        decided.get(key) ??
        (named
          ? wasMadeBy(processes, file, unseenSinceMs)
          : (file.inode?.bornAtMs || Infinity) >= startedAtMs);
      this.isOwn.set(key, own);
      if (!own) continue;
      if (file.huge) hugeBytes += sizeOf(file);
      if (named) this.ownNamed.set(key, file);
      if (named) namedBytes += sizeOf(file);
      else namelessBytes += sizeOf(file);
    }
    this.quiet = files.size === 0 && namelessBytes === 0 ? { machineBytes, skips: 0 } : undefined;
    // Others can write to a file that has a name.
    const bytes = namelessBytes + (namedBytes && Math.min(namedBytes, mayHaveWrittenBytes(processes)));
    return { bytes, hugeBytes: Math.min(hugeBytes, bytes) };
  }

  /** A file with a name keeps its pages when the task closes it. */
  private addClosed(files: Map<string, MemoryFile>, processes: LiveProcess[]): void {
    const closed = [...this.ownNamed].filter(([key]) => !files.has(key));
    closed.sort(([, one], [, other]) => sizeOf(other) - sizeOf(one));
    for (const [key, file] of closed.slice(0, MAX_CLOSED_FILES)) {
      const inode = inodeByName(key, file.path, processes);
      if (inode) files.set(key, { ...file, inode });
    }
  }
}

/** Whoever makes a file holds it from its birth, for writing, and owns it. */
function wasMadeBy(
  processes: LiveProcess[],
  { inode, writable }: MemoryFile,
  unseenSinceMs: number,
): boolean {
  if (!inode || !writable || inode.bornAtMs < unseenSinceMs) return false;
  return processes.some(({ status }) => Number(/^Uid:.*\t(\d+)$/m.exec(status)?.[1]) === inode.uid);
}
