import fs from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { BerthError } from '#contracts';
import { type Log, sha256Hex } from '#runtime';
import type { Launch } from '../../core/index.js';
import { linkAt } from '../read-text.js';
import { removeTree } from '../remove-tree.js';
import type { TaskUser } from '../task-user.js';
import { SpareFolders } from './spare-folders.js';

export const SHARED_MEMORY = '/dev/shm';
/** The task's part of a folder that only root can enter, so that no `chmod` of the task's opens it to others. */
const INNER = 'files';
/** In an attempt's folder: a link to its project's folder for shared memory, for the next worker. */
const MEMORY_LINK = 'shared-memory';

/** The two folders of an attempt that has a sandbox, which only root can reach by these paths. */
export interface SandboxFolders {
  temporary: string;
  sharedMemory: string;
}

interface Use {
  /** Its folder for shared memory. */
  memory?: string;
  /** Equal for the attempts that may have its folder after it. */
  heir?: string;
}

function makeFor(folder: string, user: TaskUser | undefined): string {
  fs.mkdirSync(folder, { mode: 0o700 });
  if (user) fs.chownSync(folder, user.uid, user.gid);
  return folder;
}

function listed(folder: string, prefix: string): string[] {
  const names = fs.existsSync(folder) ? fs.readdirSync(folder) : [];
  return names.filter((name) => name.startsWith(prefix)).map((name) => join(folder, name));
}

/**
 * A temporary folder for each attempt, in the worker's own. In a sandbox an attempt also has a folder for shared
 * memory, which it shares with the project's other attempts, and which lasts until the last of them is gone.
 */
export class TemporaryFolders {
  private readonly base = resolve(tmpdir());
  /** Short, since programs put sockets in there, whose paths hold 108 bytes. */
  private readonly prefix: string;
  /** Each attempt that has a folder. */
  private readonly attempts = new Map<string, Use>();
  private readonly spares = new SpareFolders();
  /** How many attempts use each folder for shared memory. */
  private readonly memoryUsers = new Map<string, number>();
  private readonly removals = new Set<Promise<void>>();

  /** `worker` tells it from the machine's other workers. Removes what earlier workers of that name left. */
  constructor(
    worker: string,
    journaled: string[],
    private readonly log: Log,
  ) {
    try {
      fs.accessSync(`${this.base}/`, fs.constants.W_OK);
    } catch (error) {
      throw new BerthError(
        'invalid',
        `TMPDIR: tasks' temporary folders need it: ${(error as Error).message}`,
      );
    }
    this.prefix = `berth-${sha256Hex(worker).slice(0, 8)}-`;
    const memories = listed(SHARED_MEMORY, this.prefix);
    for (const attempt of journaled) {
      const linked = linkAt(join(this.pathOf(attempt), MEMORY_LINK));
      this.add(attempt, { memory: memories.includes(linked) ? linked : undefined });
    }
    const inUse = new Set([...journaled.map((attempt) => this.pathOf(attempt)), ...this.memoryUsers.keys()]);
    for (const folder of [...listed(this.base, this.prefix), ...memories])
      if (!inUse.has(folder)) this.remove(folder);
  }

  /** For an attempt without a sandbox. */
  make({ attempt, array }: Launch, user: TaskUser | undefined): string {
    const [folder, heir] = [this.pathOf(attempt), array && `${array} ${user?.uid}`];
    if (!heir || !this.spares.take(heir, folder)) makeFor(folder, user);
    this.add(attempt, { heir });
    return folder;
  }

  makeForSandbox({ attempt, array, project }: Launch, user: TaskUser): SandboxFolders {
    const start = join(SHARED_MEMORY, `${this.prefix}${project}.${user.uid}.`);
    const existing = [...this.memoryUsers.keys()].find(
      (each) => each.startsWith(start) && fs.existsSync(each),
    );
    const memory = existing ?? fs.mkdtempSync(start);
    const [outer, heir] = [this.pathOf(attempt), array && `${array} ${memory}`];
    const folders = { temporary: join(outer, INNER), sharedMemory: join(memory, INNER) };
    this.add(attempt, { memory, heir });
    if (!existing) makeFor(folders.sharedMemory, user);
    if (heir && this.spares.take(heir, outer)) return folders;
    makeFor(outer, undefined);
    fs.symlinkSync(memory, join(outer, MEMORY_LINK));
    makeFor(folders.temporary, user);
    return folders;
  }

  /** Once it has no processes. */
  discard(attempt: string): void {
    const { memory, heir } = this.attempts.get(attempt) ?? {};
    if (!this.attempts.delete(attempt)) return;
    const folder = this.pathOf(attempt);
    const remove = (): void => this.remove(folder, memory !== undefined);
    if (heir) this.spares.offer(heir, folder, memory === undefined ? folder : join(folder, INNER), remove);
    else remove();
    if (memory === undefined) return;
    const left = (this.memoryUsers.get(memory) ?? 0) - 1;
    if (left > 0) return void this.memoryUsers.set(memory, left);
    this.memoryUsers.delete(memory);
    this.remove(memory, true);
  }

  async close(): Promise<void> {
    this.spares.removeUntil(Infinity);
    await Promise.all(this.removals);
  }

  private add(attempt: string, use: Use): void {
    const { memory } = use;
    this.attempts.set(attempt, use);
    if (memory !== undefined) this.memoryUsers.set(memory, (this.memoryUsers.get(memory) ?? 0) + 1);
  }

  private remove(folder: string, isOuter = false): void {
    try {
      // Most tasks leave nothing, and then no process is needed.
      if (isOuter) fs.rmdirSync(join(folder, INNER));
      if (isOuter) fs.rmSync(join(folder, MEMORY_LINK), { force: true });
      fs.rmdirSync(folder);
    } catch {
      const removal = removeTree(folder)
        .catch((err: unknown) => this.log.warn({ err, folder }, 'cannot remove a temporary folder'))
        .finally(() => this.removals.delete(removal));
      this.removals.add(removal);
    }
  }

  private pathOf(attempt: string): string {
    return join(this.base, this.prefix + sha256Hex(attempt).slice(0, 10));
  }
}
