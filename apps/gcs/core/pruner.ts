import { fileKeys, ledgerFormat, LIMITS } from '#contracts';
import { timeOf, type Cluster } from '#domain/cluster';
import { runUntil, sleep } from '#runtime';
import type { GcsPorts, RetentionStore } from './ports.js';

const SWEEP_EVERY_MS = 60_000;
const BETWEEN_BATCHES_MS = 20;
/** After this many a sweep ends, and the next one goes on from there. */
const BATCHES_PER_SWEEP = 2000;
/** However short the retention, a file must last from its upload to the submission that names it. */
const LEAST_FILE_AGE_MS = 3_600_000;

/** Deletes the output, results, shipped folders, environments and parameters of jobs that ended long enough ago. */
export class Pruner {
  constructor(
    private readonly ports: Pick<GcsPorts, 'host' | 'store'>,
    private readonly cluster: Cluster,
    private readonly retention: RetentionStore,
    private readonly retentionMs: number,
    private readonly ended: AbortSignal,
  ) {}

  run(): Promise<void> {
    const { host } = this.ports;
    const stopped = (): boolean => this.ended.aborted;
    return runUntil(host, { delayMs: 0, warning: 'cannot prune output and folders', stopped }, async () => {
      await sleep(host.clock, Math.min(this.retentionMs, SWEEP_EVERY_MS));
      if (!stopped()) await this.sweep();
    });
  }

  private async sweep(): Promise<void> {
    const inUse = new Set<string>();
    for (const { owner, spec } of this.cluster.jobs.values()) {
      if (spec.workdir) inUse.add(fileKeys.workdir(spec.workdir));
      if (spec.parameters) inUse.add(fileKeys.parameters(spec.parameters.digest));
      if (spec.environment) inUse.add(fileKeys.environment(owner, spec.environment));
    }
    await this.retention.keepFiles([...inUse]);
    const unusedForMs = Math.max(this.retentionMs, LEAST_FILE_AGE_MS);
    await this.inBatches(() => this.retention.pruneFiles(unusedForMs));
    await this.inBatches(() => this.pruneJobs());
  }

  private async inBatches(batch: () => Promise<boolean>): Promise<void> {
    for (let done = 0; done < BATCHES_PER_SWEEP && !this.ended.aborted; done++) {
      const mayBeMore = await batch();
      if (!mayBeMore) return;
      await sleep(this.ports.host.clock, BETWEEN_BATCHES_MS);
    }
  }

  /** The ledger lists jobs in the order that they ended, so no sweep looks at what an earlier one has passed. */
  private async pruneJobs(): Promise<boolean> {
    const { store, host } = this.ports;
    const entries = await store.read(await this.retention.position(), { maxBytes: LIMITS.pageBytes });
    const ended: string[] = [];
    let passed: number | undefined;
    for (const entry of entries) {
      const event = ledgerFormat.decode(entry);
      if (timeOf(event) > host.clock.now() - this.retentionMs) break;
      if (event.type === 'job.ended') ended.push(event.data.job);
      passed = event.position;
    }
    if (passed === undefined) return false;
    if (!(await this.retention.pruneJobs(ended))) await this.retention.advance(passed);
    return passed === entries.at(-1)?.position || ended.length > 0;
  }
}
