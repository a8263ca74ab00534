// The anonymous memory of a set of processes, with each page counted once.
//
// Adding up resident sizes counts a page again for each fork that shares it. Proportional sizes split such a page,
// but still fail in two ways. A child of vfork or CLONE_VM has its parent's very address space, and reports all of
// it: such a child is left out. And when a process exits or calls exec between two reads, the share that it
// reported passes to those that are read after it: so its share counts only if it is still there at the end.
import { readFile } from 'node:fs/promises';
import { statValue } from '#domain/admission';
import { statOf } from '../processes.js';
import { entriesOf, readText } from '../read-text.js';

const PF_FORKNOEXEC = 0x40;
/** Counters of the address space, not of the process. A fork starts with fewer file pages than its parent. */
const FINGERPRINT = ['VmSize', 'VmPTE', 'RssAnon', 'RssFile'];
const COMPARISONS = 3;

interface ThreadStat {
  state: string;
  parent: number;
  /** It has not called exec since it was forked. */
  forked: boolean;
  startTicks: number;
  hasMemory: boolean;
}

export interface LiveProcess extends ThreadStat {
  pid: number;
  /** In /proc, of a thread that lives: once the main thread has exited, its own folder shows no memory. */
  folder: string;
  status: string;
}

export function sumBytes(text: string | undefined, ...keys: string[]): number {
  return 1024 * keys.reduce((kib, key) => kib + (statValue(text, key) ?? 0), 0);
}

/** For files whose reading walks page tables, or waits for a lock that the task holds. */
export function readSlowText(path: string): Promise<string | undefined> {
  return readFile(path, 'utf8').catch(() => undefined);
}

function threadStat(pid: number, thread?: string): ThreadStat | undefined {
  const fields = statOf(pid, thread);
  if (!fields) return undefined;
  return {
    state: fields[0] ?? '',
    parent: Number(fields[1]),
    forked: (Number(fields[6]) & PF_FORKNOEXEC) !== 0,
    startTicks: Number(fields[19]),
    hasMemory: Number(fields[20]) > 0,
  };
}

export function liveProcess(pid: number): LiveProcess | undefined {
  const main = threadStat(pid);
  if (!main) return undefined;
  const thread = main.hasMemory
    ? pid
    : entriesOf(`/proc/${pid}/task`).find((each) => threadStat(pid, each)?.hasMemory);
  const status = thread && readText(`/proc/${thread}/status`);
  return status ? { ...main, pid, folder: `/proc/${thread}`, status } : undefined;
}

/** The parent is read before and after the child, as its other threads may be allocating. */
function haveSameCounters(parent: LiveProcess, child: LiveProcess): boolean {
  for (let round = 0; round < COMPARISONS; round++) {
    const texts = [parent, child, parent].map(({ folder }) => readText(`${folder}/status`));
    const counters = FINGERPRINT.map((key) => texts.map((text) => sumBytes(text, key)));
    if (counters.every(([before = 0, own = 0, after = 0]) => (own - before) * (own - after) <= 0))
      return true;
    if (counters.every(([before, , after]) => before === after)) return false;
  }
  return false;
}

/** The thread that called vfork sleeps uninterruptibly until its child calls exec. */
function mayBeInVfork({ pid }: LiveProcess): boolean {
  return entriesOf(`/proc/${pid}/task`).some((each) => threadStat(pid, each)?.state === 'D');
}

function usesAddressSpaceOf(parent: LiveProcess | undefined, child: LiveProcess): boolean {
  if (!parent || !child.forked || !haveSameCounters(parent, child)) return false;
  // Two forks that run the same code can have equal counters by chance.
  return !parent.forked || mayBeInVfork(parent);
}

function isUnchanged({ pid, forked, startTicks }: LiveProcess): boolean {
  const now = liveProcess(pid);
  return now?.forked === forked && now.startTicks === startTicks;
}

/** Cheap, and never too low. */
export function residentBytes(process: LiveProcess | undefined): number {
  return sumBytes(process?.status, 'RssAnon', 'VmSwap', 'VmPTE');
}

/** Its share of the pages, and all that it maps. Pages given back with MADV_FREE are the kernel's to drop. */
async function sizesOf(
  process: LiveProcess,
  parent: LiveProcess | undefined,
): Promise<{ shareBytes: number; wholeBytes: number }> {
  const rollup = await readSlowText(`${process.folder}/smaps_rollup`);
  if (!rollup?.includes('Pss_Anon')) {
    // All that is certain to be a fork's own is what it has beyond its parent.
    const wholeBytes = residentBytes(process);
    return {
      shareBytes: Math.max(0, wholeBytes - residentBytes(process.forked ? parent : undefined)),
      wholeBytes,
    };
  }
  const restBytes = sumBytes(rollup, 'SwapPss') + sumBytes(process.status, 'VmPTE');
  const kept = (key: string): number => Math.max(0, sumBytes(rollup, key) - sumBytes(rollup, 'LazyFree'));
  return { shareBytes: kept('Pss_Anon') + restBytes, wholeBytes: kept('Anonymous') + restBytes };
}

/** One process for each address space. */
export function withOwnAddressSpace(processes: LiveProcess[]): LiveProcess[] {
  const byPid = new Map(processes.map((each) => [each.pid, each]));
  return processes.filter((each) => !usesAddressSpaceOf(byPid.get(each.parent), each));
}

/** Walks the page tables of each process, no two of which may have the same address space. */
export async function anonymousBytes(processes: LiveProcess[]): Promise<number> {
  const byPid = new Map(processes.map((each) => [each.pid, each]));
  const sizes = [];
  for (const process of processes)
    sizes.push({ process, ...(await sizesOf(process, byPid.get(process.parent))) });
  const sharesBytes = sizes.reduce((sum, each) => sum + (isUnchanged(each.process) ? each.shareBytes : 0), 0);
  // Forks that came and went during the reads took shares with them, but no task has less than one of its processes.
  return sizes.reduce((most, each) => Math.max(most, each.wholeBytes), sharesBytes);
}
