// `memory.peak` counts file cache, so it says how much a task has read, not how much it needs. Samples of
// `memory.stat` leave the cache out, but miss a burst between two of them, for which the kernel would kill. So a
// rise of `memory.peak` counts too, less the cache, and only as far as the task's page faults account for it: the
// cache of a file that was written and deleted between two samples caused none.
import { join } from 'node:path';
import { statValue } from '#domain/admission';
import { pidsIn } from '../processes.js';
import { entriesOf, readText } from '../read-text.js';
import { liveProcess, sumBytes, withOwnAddressSpace } from './address-spaces.js';
import type { MemoryGauge } from './sampler.js';
import { SharedMemory } from './shared-memory.js';
import type { HeldMemory } from './unreserved-memory.js';

/** By the kernel's lists, on which shared memory is anonymous, and pages given back with MADV_FREE are cache. */
const NEEDED = [
  ...['active_anon', 'inactive_anon', 'unevictable'],
  ...['pagetables', 'kernel_stack', 'slab_unreclaimable', 'percpu', 'sock'],
];
const DROPPABLE = ['active_file', 'inactive_file', 'slab_reclaimable'];
/** The least that these are on any machine. */
const PAGE_BYTES = 4096;
const HUGE_PAGE_BYTES = 2 * 2 ** 20;

const sumIn = (stat: string | undefined, keys: string[]): number =>
  keys.reduce((total, key) => total + (statValue(stat, key) ?? 0), 0);

export function heldIn(folder: string): HeldMemory {
  const stat = readText(join(folder, 'memory.stat'));
  return { bytes: sumIn(stat, NEEDED), fileBytes: sumIn(stat, ['shmem']) };
}

interface Reading {
  neededBytes: number;
  droppableBytes: number;
  /** Both since the cgroup was made. */
  faultedBytes: number;
  chargedPeakBytes: number;
}

function readingOf(folder: string): Reading | undefined {
  // First, so that cache which comes between the reads is not taken for a burst.
  const chargedPeakBytes = Number(readText(join(folder, 'memory.peak'))) || 0;
  const stat = readText(join(folder, 'memory.stat'));
  if (stat === undefined) return undefined;
  const sum = (...keys: string[]): number => sumIn(stat, keys);
  return {
    neededBytes: sum(...NEEDED),
    droppableBytes: sum(...DROPPABLE),
    faultedBytes: sum('pgfault') * PAGE_BYTES + sum('thp_fault_alloc') * HUGE_PAGE_BYTES,
    chargedPeakBytes,
  };
}

function burstBytes(before: Reading | undefined, after: Reading): number {
  if (!before || after.chargedPeakBytes <= before.chargedPeakBytes) return 0;
  return Math.min(
    after.chargedPeakBytes - Math.max(before.droppableBytes, after.droppableBytes),
    before.neededBytes + after.faultedBytes - before.faultedBytes,
  );
}

/** With those of the cgroups that the task made in its own. */
export function membersOf(folder: string): number[] {
  const own = pidsIn(join(folder, 'cgroup.procs'));
  const nested = entriesOf(folder).filter((name) => !/^(cgroup|memory|cpu|io|pids)\./.test(name));
  return [...own, ...nested.flatMap((name) => membersOf(join(folder, name)))];
}

/** Measures a task through its cgroup. */
export class CgroupGauge implements MemoryGauge {
  private readonly shared = new SharedMemory();
  private last: Reading | undefined;

  constructor(
    private readonly folder: string,
    isNew: boolean,
  ) {
    if (isNew) this.last = { neededBytes: 0, droppableBytes: 0, faultedBytes: 0, chargedPeakBytes: 0 };
  }

  async read(): Promise<number | undefined> {
    if (statValue(readText(join(this.folder, 'cgroup.events')), 'populated') === 0) return undefined;
    const hugeBytes = await this.hugeBytes();
    const bytes = this.mostSinceLastRead();
    return bytes === undefined ? undefined : bytes + hugeBytes;
  }

  mostSinceLastRead(): number | undefined {
    const reading = readingOf(this.folder);
    if (!reading) return undefined;
    const bytes = Math.max(reading.neededBytes, burstBytes(this.last, reading));
    this.last = reading;
    return bytes;
  }

  /** The memory controller leaves hugetlb pages out. Most machines have none. */
  private async hugeBytes(): Promise<number> {
    if (sumBytes(readText('/proc/meminfo'), 'Hugetlb') === 0) return 0;
    const processes = withOwnAddressSpace(membersOf(this.folder).flatMap((pid) => liveProcess(pid) ?? []));
    return processes.length === 0 ? 0 : (await this.shared.measure(processes)).hugeBytes;
  }
}
