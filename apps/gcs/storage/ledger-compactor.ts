import pLimit from 'p-limit';
import { runUntil, sleep, type Host } from '#runtime';
import type { LedgerArchive } from './ledger-archive.js';
import type { LedgerSealer } from './ledger-sealer.js';

const SEAL_EVERY_MS = 1000;
const ARCHIVE_EVERY_MS = 3_600_000;
const RETRY = { delayMs: 1000, maxDelayMs: 60_000 };
/** How many times as long as a step took is left to others after it. */
const PAUSE_FACTOR = { batch: 3, vacuum: 20 };
const ENTRIES_PER_VACUUM = 1024;

export interface CompactorPorts {
  host: Host;
  sealer: LedgerSealer;
  archive: LedgerArchive;
  /** Without it nothing is archived. */
  archiveAfterMs: number | undefined;
}

/** Seals and archives the ledger for one term of leading. It goes slowly, since it shares the database with commits. */
export class LedgerCompactor {
  private stopped = false;
  private unvacuumedEntries = 0;
  private vacuumAtMs = 0;
  /** Its two loops would collide if they sealed at once. */
  private readonly inTurn = pLimit(1);

  constructor(private readonly ports: CompactorPorts) {}

  /** The loops are apart, so that a blob store that is away does not hold up sealing. */
  start(): void {
    const { host, sealer, archive, archiveAfterMs } = this.ports;
    this.every(SEAL_EVERY_MS, 'cannot seal the ledger', async () => {
      await this.inBatches(() => this.seal(() => sealer.sealFull()));
      await this.vacuumIfDue();
    });
    if (archiveAfterMs === undefined) return;
    this.every(Math.min(archiveAfterMs, ARCHIVE_EVERY_MS), 'cannot archive the ledger', async () => {
      const beforeMs = host.clock.now() - archiveAfterMs;
      await this.inBatches(() => this.seal(() => sealer.sealBefore(beforeMs)));
      await this.inBatches(() => archive.archiveBefore(beforeMs));
    });
  }

  stop(): void {
    this.stopped = true;
  }

  private every(pauseMs: number, warning: string, sweep: () => Promise<void>): void {
    const { host } = this.ports;
    void runUntil(host, { ...RETRY, warning, stopped: () => this.stopped }, async () => {
      await sweep();
      await sleep(host.clock, pauseMs);
    });
  }

  private async inBatches(batch: () => Promise<number>): Promise<void> {
    const { clock } = this.ports.host;
    while (!this.stopped) {
      const startMs = clock.elapsedMs();
      if ((await batch()) === 0) return;
      await sleep(clock, PAUSE_FACTOR.batch * (clock.elapsedMs() - startMs));
    }
  }

  private async seal(batch: () => Promise<number>): Promise<number> {
    const entries = await this.inTurn(batch);
    this.unvacuumedEntries += entries;
    return entries;
  }

  private async vacuumIfDue(): Promise<void> {
    const { host, sealer } = this.ports;
    const startMs = host.clock.elapsedMs();
    if (this.stopped || this.unvacuumedEntries < ENTRIES_PER_VACUUM || startMs < this.vacuumAtMs) return;
    this.unvacuumedEntries = 0;
    try {
      await sealer.vacuum();
    } finally {
      this.vacuumAtMs = startMs + PAUSE_FACTOR.vacuum * (host.clock.elapsedMs() - startMs);
    }
  }
}
