import { Keeper, type KeeperListener, type Survivor } from './keeper.js';
import type { KeeperFolder } from './keeper-folder.js';

const IDLE_MS = 30_000;
/** The C library never frees a variable's earlier values, so a keeper slowly grows. */
const MAX_RUNS = 1000;

/** Keepers between attempts. There are never more than the most attempts that lately ran at once. */
export class KeeperPool {
  private idle: { keeper: Keeper; sinceMs: number }[] = [];
  private timer: NodeJS.Timeout | undefined;

  constructor(private readonly folder: KeeperFolder) {}

  take(): Keeper {
    for (let next = this.idle.pop(); next; next = this.idle.pop())
      if (next.keeper.reusable) return next.keeper;
    return Keeper.start(this.folder);
  }

  adopt(survivor: Survivor, listener: KeeperListener): Keeper {
    return Keeper.adopt(this.folder, survivor, listener);
  }

  /** Only once its last result is in the journal: its next request makes it forget that. */
  give(keeper: Keeper): void {
    if (keeper.reusable && keeper.runs < MAX_RUNS) {
      this.idle.push({ keeper, sinceMs: performance.now() });
      this.trimLater();
    } else void keeper.retire();
  }

  async close(): Promise<void> {
    clearTimeout(this.timer);
    await Promise.all(this.idle.splice(0).map(({ keeper }) => keeper.retire()));
  }

  private trimLater(): void {
    this.timer ??= setTimeout(() => {
      this.timer = undefined;
      const stale = this.idle.filter(({ sinceMs }) => performance.now() - sinceMs >= IDLE_MS);
      for (const { keeper } of this.idle.splice(0, stale.length)) void keeper.retire();
      if (this.idle.length > 0) this.trimLater();
    }, IDLE_MS);
  }
}
