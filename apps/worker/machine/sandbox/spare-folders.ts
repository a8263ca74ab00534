import fs from 'node:fs';

const KEPT_MS = 250;

/** Whether it is as it was handed out. */
function isUnused(folder: string): boolean {
  try {
    const stats = fs.lstatSync(folder);
    return stats.isDirectory() && (stats.mode & 0o7777) === 0o700 && fs.readdirSync(folder).length === 0;
  } catch {
    return false;
  }
}

/**
 * Temporary folders that an array's tasks have left empty, for a moment, until its next tasks take them. To make and
 * remove one costs a file system as much as a short task does, and a removal may wait for the disk.
 */
export class SpareFolders {
  /** By who may take them, oldest first. */
  private readonly spares = new Map<string, { atMs: number; folder: string; remove(): void }[]>();
  private timer: NodeJS.Timeout | undefined;

  /** `own` is the task's part of the folder. `remove` is called unless the folder is taken. */
  offer(taker: string, folder: string, own: string, remove: () => void): void {
    if (!isUnused(own)) return remove();
    const spares = this.spares.get(taker) ?? [];
    spares.push({ atMs: performance.now(), folder, remove });
    this.spares.set(taker, spares);
    this.removeLater();
  }

  /** Whether one now has this path. */
  take(taker: string, path: string): boolean {
    const spare = this.spares.get(taker)?.pop();
    if (!spare) return false;
    try {
      fs.renameSync(spare.folder, path);
      return true;
    } catch {
      spare.remove();
      return false;
    }
  }

  removeUntil(atMs: number): void {
    clearTimeout(this.timer);
    for (const [taker, spares] of this.spares) {
      while (spares[0] && spares[0].atMs <= atMs) spares.shift()?.remove();
      if (spares.length === 0) this.spares.delete(taker);
    }
    this.timer = undefined;
    if (this.spares.size > 0) this.removeLater();
  }

  private removeLater(): void {
    this.timer ??= setTimeout(() => this.removeUntil(performance.now() - KEPT_MS), KEPT_MS);
  }
}
