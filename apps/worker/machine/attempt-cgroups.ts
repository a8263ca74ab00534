import { mkdirSync, readdirSync, rmdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { statValue } from '#domain/admission';
import { readText } from './read-text.js';

/** A cgroup that hands controllers to its children may hold no process, so the worker moves into this leaf. */
export const WORKER_LEAF = 'berth-worker';

export interface CgroupUsage {
  oomKilled: boolean;
  peakBytes?: number;
  cpuMs?: number;
}

/** One cgroup for each attempt, in a cgroup v2 subtree that was delegated to the worker. */
export class AttemptCgroups {
  /** Throws if the subtree cannot be used. */
  constructor(private readonly base: string) {
    mkdirSync(join(base, WORKER_LEAF), { recursive: true });
    writeFileSync(join(base, WORKER_LEAF, 'cgroup.procs'), String(process.pid));
    writeFileSync(join(base, 'cgroup.subtree_control'), '+memory');
  }

  /** Returns the folder. Throws if the limit cannot be set. */
  create(attempt: string, memoryBytes: number): string {
    const folder = this.folderOf(attempt);
    mkdirSync(folder, { recursive: true });
    if (memoryBytes === 0) return folder;
    writeFileSync(join(folder, 'memory.max'), String(memoryBytes));
    this.tryWrite(attempt, 'memory.swap.max', '0');
    this.tryWrite(attempt, 'memory.oom.group', '1');
    return folder;
  }

  kill(attempt: string): void {
    this.tryWrite(attempt, 'cgroup.kill', '1');
  }

  /** Removes the cgroup, which must be empty, and says what it used. */
  finish(attempt: string): CgroupUsage {
    const folder = this.folderOf(attempt);
    const cpuMicros = statValue(readText(join(folder, 'cpu.stat')), 'usage_usec');
    const peakBytes = Number(readText(join(folder, 'memory.peak')));
    const oomKilled = !!statValue(readText(join(folder, 'memory.events')), 'oom_kill');
    removeCgroup(folder);
    return {
      oomKilled,
      peakBytes: Number.isSafeInteger(peakBytes) && peakBytes > 0 ? peakBytes : undefined,
      cpuMs: cpuMicros === undefined ? undefined : Math.round(cpuMicros / 1000),
    };
  }

  private folderOf(attempt: string): string {
    return join(this.base, `attempt-${encodeURIComponent(attempt)}`);
  }

  /** For files that older kernels, or those without swap accounting, lack. */
  private tryWrite(attempt: string, file: string, value: string): void {
    try {
      writeFileSync(join(this.folderOf(attempt), file), value);
    } catch {
      // The limit holds without them, and the keeper still ends the tree.
    }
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
