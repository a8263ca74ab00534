import type { AttemptCgroups, CgroupUsage } from './attempt-cgroups.js';
import type { FileJournal } from './file-journal.js';
import { MemorySampler } from './memory/sampler.js';
import { TreeGauge } from './memory/tree-gauge.js';

const NOTE_PEAK_MS = 1000;
/** A peak that has risen by less is not worth a line in the journal. */
const NOTED_RISE = 1.02;

interface MeasuredTree {
  /** 0 means no limit. */
  memoryBytes: number;
  members(): number[];
  kill(): void;
}

/** What an attempt uses, by its cgroup or else by samples, which then enforce its limit too. */
export class TreeUsage {
  private sampler: MemorySampler | undefined;
  private peakTimer: NodeJS.Timeout | undefined;

  constructor(
    private readonly context: { journal: FileJournal; cgroups?: AttemptCgroups },
    private readonly attempt: string,
    private readonly tree: MeasuredTree,
  ) {}

  watch(isMeasuredByCgroup: boolean): void {
    const { members, memoryBytes } = this.tree;
    if (!isMeasuredByCgroup)
      this.sampler = new MemorySampler(new TreeGauge(members), memoryBytes, () => this.killForMemory());
    this.peakTimer = setInterval(() => this.notePeak(), NOTE_PEAK_MS).unref();
  }

  stop(): void {
    this.sampler?.stop();
    clearInterval(this.peakTimer);
  }

  /** Removes the cgroup, which must be empty. */
  finish(): CgroupUsage {
    const { oomBytes, peakBytes: notedBytes = 0 } = this.context.journal.noteOf(this.attempt);
    const usage = this.context.cgroups?.finish(this.attempt);
    const sampledBytes = oomBytes ?? this.sampler?.peakBytes ?? 0;
    return {
      cpuMs: usage?.cpuMs,
      oomKilled: oomBytes !== undefined || !!usage?.oomKilled,
      peakBytes: Math.max(usage?.peakBytes ?? 0, sampledBytes, notedBytes) || undefined,
    };
  }

  /** For the next worker, whose samples start afresh. */
  private notePeak(): void {
    const { journal, cgroups } = this.context;
    const peakBytes = this.sampler?.peakBytes ?? cgroups?.peakBytesOf(this.attempt) ?? 0;
    if (peakBytes > (journal.noteOf(this.attempt).peakBytes ?? 0) * NOTED_RISE)
      journal.note(this.attempt, { peakBytes });
  }

  private killForMemory(): void {
    this.context.journal.note(this.attempt, { oomBytes: this.sampler?.peakBytes });
    this.tree.kill();
  }
}
