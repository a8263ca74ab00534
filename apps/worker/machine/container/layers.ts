import { chmodSync, chownSync, existsSync, mkdirSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import type { Log } from '#runtime';
import { removeTree } from '../remove-tree.js';
import type { TaskUser } from '../task-user.js';

/** What each attempt writes over its image. That can be much, so it is in the worker's folder and not in /tmp. */
export class Layers {
  private readonly removals = new Set<Promise<void>>();

  /** Removes what earlier workers left of attempts that are over. */
  constructor(
    private readonly folder: string,
    journaled: string[],
    private readonly log: Log,
  ) {
    const live = new Set(journaled);
    for (const attempt of readdirSync(folder).map(decodeURIComponent))
      if (!live.has(attempt)) this.discard(attempt);
  }

  make(attempt: string, user: TaskUser | undefined): string {
    const layer = this.pathOf(attempt);
    mkdirSync(layer, { mode: 0o700 });
    // A container knows only the user's primary group, so the layer must not inherit another from a folder above.
    chmodSync(layer, 0o700);
    chownSync(layer, user?.uid ?? -1, user?.gid ?? process.getgid?.() ?? -1);
    return layer;
  }

  /** Once it has no processes. */
  discard(attempt: string): void {
    const layer = this.pathOf(attempt);
    if (!existsSync(layer)) return;
    const removal = removeTree(layer)
      .catch((err: unknown) =>
        this.log.warn({ err, attempt }, 'cannot remove what a task wrote in its image'),
      )
      .finally(() => this.removals.delete(removal));
    this.removals.add(removal);
  }

  async close(): Promise<void> {
    await Promise.all(this.removals);
  }

  private pathOf(attempt: string): string {
    return join(this.folder, encodeURIComponent(attempt));
  }
}
