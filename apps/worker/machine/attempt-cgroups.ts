import { mkdirSync, readdirSync, rmdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { statValue } from '#domain/admission';
import { CgroupGauge, membersOf } from './memory/cgroup-gauge.js';
import { MemorySampler } from './memory/sampler.js';
import { signalAll } from './processes.js';
import { readText } from './read-text.js';

/** A cgroup that hands controllers to its children may hold no process, so the worker moves into this leaf. */
export const WORKER_LEAF = 'berth-worker';
const ATTEMPT_PREFIX = 'attempt-';

export interface CgroupUsage {
  oomKilled: boolean;
  peakBytes?: number;
  cpuMs?: number;
}

interface Watch {
  gauge: CgroupGauge;
  sampler: MemorySampler;
  /** By the worker, for pages that the kernel's limit leaves out. */
  killed: boolean;
}

/** One cgroup for each attempt, in a cgroup v2 subtree that was delegated to the worker. */
export class AttemptCgroups {
  /** By folder. */
  private readonly watches = new Map<string, Watch>();

  /** Throws if the subtree cannot be used. */
  constructor(private readonly base: string) {
    mkdirSync(join(base, WORKER_LEAF), { recursive: true });
    writeFileSync(join(base, WORKER_LEAF, 'cgroup.procs'), String(process.pid));
    writeFileSync(join(base, 'cgroup.subtree_control'), '+memory');
    // An earlier worker left these, and their tasks are about to be adopted.
    for (const name of readdirSync(base))
      if (name.startsWith(ATTEMPT_PREFIX)) this.watch(join(base, name), limitOf(join(base, name)), false);
  }

  /** Returns the folder. Throws if the limit cannot be set. */
  create(attempt: string, memoryBytes: number): string {
    const folder = this.folderOf(attempt);
    mkdirSync(folder, { recursive: true });
    this.watch(folder, memoryBytes, true);
    if (memoryBytes === 0) return folder;
    writeFileSync(join(folder, 'memory.max'), String(memoryBytes));
    killWholeAtLimit(folder);
    return folder;
  }

  /**
   * Whether the kernel has counted all of a surviving task's memory. It forgets the count and the limit when the
   * controller is switched off, as the systemd unit must do between workers. The limit is then set again.
   */
  adopt(attempt: string, memoryBytes: number): boolean {
    const folder = this.folderOf(attempt);
    if (limitOf(folder) > 0) return true;
    if (memoryBytes > 0 && tryWrite(folder, 'memory.max', String(memoryBytes))) killWholeAtLimit(folder);
    return false;
  }

  peakBytesOf(attempt: string): number | undefined {
    return this.watches.get(this.folderOf(attempt))?.sampler.peakBytes;
  }

  cpuMsOf(attempt: string): number | undefined {
    const cpuMicros = statValue(readText(join(this.folderOf(attempt), 'cpu.stat')), 'usage_usec');
    return cpuMicros && Math.round(cpuMicros / 1000);
  }

  /** By a gauge of its own, since the sampler's tells the most since its last sample. */
  memoryBytesOf(attempt: string): Promise<number | undefined> {
    return new CgroupGauge(this.folderOf(attempt), false).read();
  }

  kill(attempt: string): void {
    tryWrite(this.folderOf(attempt), 'cgroup.kill', '1');
  }

  /** Removes the cgroup, which must be empty, and says what it used. */
  finish(attempt: string): CgroupUsage {
    const folder = this.folderOf(attempt);
    const cpuMs = this.cpuMsOf(attempt);
    const events = readText(join(folder, 'memory.events'));
    const killedByKernel = !!statValue(events, 'oom_kill');
    const watch = this.watches.get(folder);
    watch?.sampler.stop();
    this.watches.delete(folder);
    const sampledBytes = watch?.sampler.peakBytes;
    const peakBytes = Math.max(
      sampledBytes === undefined ? 0 : Math.max(sampledBytes, watch?.gauge.mostSinceLastRead() ?? 0),
      // The kernel drops all that it can before it kills at the limit. With `oom 0`, it was the machine that ran out.
      killedByKernel && statValue(events, 'oom') !== 0 ? limitOf(folder) : 0,
    );
    removeCgroup(folder);
    return {
      oomKilled: killedByKernel || !!watch?.killed,
      peakBytes: peakBytes || undefined,
      cpuMs,
    };
  }

  private watch(folder: string, limitBytes: number, isNew: boolean): void {
    const gauge = new CgroupGauge(folder, isNew);
    const sampler = new MemorySampler(gauge, limitBytes, () => {
      watch.killed = true;
      if (!tryWrite(folder, 'cgroup.kill', '1')) signalAll(membersOf(folder), 'SIGKILL');
    });
    const watch = { gauge, sampler, killed: false };
    this.watches.get(folder)?.sampler.stop();
    this.watches.set(folder, watch);
  }

  private folderOf(attempt: string): string {
    return join(this.base, ATTEMPT_PREFIX + encodeURIComponent(attempt));
  }
}

/** 0 if it has none. */
function limitOf(folder: string): number {
  return Number(readText(join(folder, 'memory.max'))) || 0;
}

/** Older kernels, and those without swap accounting, lack these files. The limit holds without them. */
function killWholeAtLimit(folder: string): void {
  tryWrite(folder, 'memory.swap.max', '0');
  tryWrite(folder, 'memory.oom.group', '1');
}

function tryWrite(folder: string, file: string, value: string): boolean {
  try {
    writeFileSync(join(folder, file), value);
    return true;
  } catch {
    return false;
  }
}

function removeCgroup(folder: string): void {
  try {
    for (const entry of readdirSync(folder, { withFileTypes: true }))
      if (entry.isDirectory()) removeCgroup(join(folder, entry.name));
    rmdirSync(folder);
  } catch {
    // It was never made, or something outside the task's tree was moved into it.
  }
}
