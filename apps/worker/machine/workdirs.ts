import { existsSync, readdirSync } from 'node:fs';
import { lstat, rename, symlink } from 'node:fs/promises';
import { join } from 'node:path';
import type { ArchiveEntry } from '#client/node';
import { LIMITS, type ByteCall, type Results, type WorkerByteName } from '#contracts';
import type { Log } from '#runtime';
import { causeOf, type Launch } from '../core/index.js';
import type { WorkerFolder } from './folder.js';
import { removeTree } from './remove-tree.js';
import type { TaskUser } from './task-user.js';
import { Archives } from './workdir/archives.js';
import { findChanges } from './workdir/changes.js';
import { FolderReader } from './workdir/folder-reader.js';
import { WorkdirRecords, type WorkdirRecord } from './workdir/records.js';
import { Selection } from './workdir/selection.js';
import { unpack } from './workdir/unpack.js';
import { uploadResults } from './workdir/upload.js';

export interface WorkdirParts {
  folder: Pick<WorkerFolder, 'archives' | 'work' | 'workdirRecords'>;
  log: Log;
  /** The attempts that an earlier worker left unfinished. */
  journaled: string[];
  bytes: ByteCall<WorkerByteName>;
  /** How long a folder stays whose results were not stored. */
  keepMs: number;
}

interface Workdir {
  attempt: string;
  record: WorkdirRecord;
  /** One step at a time: an attempt can be stopped while it is being unpacked, or given up while it is collected. */
  busy: Promise<unknown>;
  /** Fires when the attempt is discarded, or the worker stops. */
  over: AbortController;
}

/** A folder has this name only while it is whole. Half made or half deleted, it would pass for a task's work. */
const WHOLE = 'attempt-';
const PARTIAL = 'partial-';
const EXPIRY_CHECK_MS = { least: 100, most: 60_000 };

const messageOf = (error: unknown): string => (error as Error).message;
const collects = ({ collect }: WorkdirRecord): boolean => collect?.length !== 0;

/**
 * Shipped folders, one for each attempt: unpacked, then collected, then discarded. A folder is deleted only when all
 * that is wanted of it is stored. Otherwise it is kept for a time, and the task's next attempt here takes it over.
 */
export class Workdirs {
  private readonly workdirs = new Map<string, Workdir>();
  private readonly archives: Archives;
  private readonly records: WorkdirRecords;
  private readonly closed = new AbortController();
  private readonly expiryTimer: NodeJS.Timeout;
  private readonly sweep: Promise<unknown>;

  constructor(private readonly parts: WorkdirParts) {
    const { folder, bytes, log, keepMs } = parts;
    this.archives = new Archives(folder.archives, bytes, log);
    this.records = new WorkdirRecords(folder.workdirRecords);
    const names = readdirSync(folder.work);
    const named = (prefix: string): string[] =>
      names
        .filter((name) => name.startsWith(prefix))
        .map((name) => decodeURIComponent(name.slice(prefix.length)));
    this.sweep = Promise.all(named(PARTIAL).map((attempt) => this.removePartial(attempt)));
    const journaled = new Set(parts.journaled);
    for (const attempt of new Set([...named(WHOLE), ...this.records.attempts()])) {
      this.add(attempt, this.records.read(attempt));
      if (!journaled.has(attempt)) this.discard(attempt);
    }
    const checkMs = Math.min(Math.max(keepMs, EXPIRY_CHECK_MS.least), EXPIRY_CHECK_MS.most);
    this.expiryTimer = setInterval(() => this.expire(), checkMs).unref();
    this.expire();
  }

  async fetch(launch: Launch, signal: AbortSignal): Promise<void> {
    signal.throwIfAborted();
    if (launch.workdir === undefined) return;
    signal.addEventListener('abort', () => this.archives.release(launch.attempt), { once: true });
    await this.download(launch);
  }

  /** Returns the attempt's folder. */
  unpack(launch: Launch, user: TaskUser | undefined): Promise<string> {
    const { attempt, collect, results: startedFrom, fixedEnv } = launch;
    const task = `${fixedEnv.BERTH_JOB_ID}/${fixedEnv.BERTH_TASK_INDEX}`;
    const earlier = [...this.workdirs.values()].filter(({ record }) => record.task === task);
    const workdir = this.add(attempt, { task, collect, startedFrom, resumed: startedFrom !== undefined });
    return this.step(workdir, async () => {
      try {
        for (const each of earlier.reverse())
          if (await this.takeOver(each, workdir, user)) return this.pathOf(attempt);
        await this.unpackAfresh(workdir, launch, user);
        return this.pathOf(attempt);
      } catch (error) {
        workdir.record.outcome = {};
        throw new Error(`cannot unpack the workdir: ${messageOf(error)}`, { cause: error });
      } finally {
        this.archives.release(attempt);
      }
    });
  }

  /** Gives the same answer when it is asked again, also of a later worker. Once the signal fires it gives nothing. */
  collect(attempt: string, signal: AbortSignal): Promise<Results | undefined> | undefined {
    const workdir = this.workdirs.get(attempt);
    if (!workdir || !collects(workdir.record)) return undefined;
    return this.step(workdir, async () => {
      if (workdir.record.outcome) return workdir.record.outcome.results;
      const stop = AbortSignal.any([workdir.over.signal, signal]);
      const results = await this.store(workdir, stop).catch((error: unknown) =>
        this.notStored(attempt, error),
      );
      if (stop.aborted) return undefined;
      this.update(workdir, { outcome: { results } });
      return results;
    });
  }

  /** Results that were stored are of no use unless the attempt's end was `reported`, since only that names them. */
  discard(attempt: string, reported = true): void {
    this.archives.release(attempt);
    const workdir = this.workdirs.get(attempt);
    if (!workdir || workdir.over.signal.aborted) return;
    workdir.over.abort();
    if (workdir.record.keptUntilMs !== undefined) return;
    void this.step(workdir, async () => {
      const { outcome } = workdir.record;
      const settled = outcome && (reported || !outcome.results?.stored);
      const keep = settled ? !!outcome.results?.kept : await this.holdsResults(workdir);
      if (!keep) return this.remove(workdir);
      const keptUntilMs = Date.now() + (outcome?.results?.kept?.forMs ?? this.parts.keepMs);
      this.update(workdir, { keptUntilMs });
      const until = new Date(keptUntilMs).toISOString();
      this.parts.log.warn(
        { attempt, path: this.pathOf(attempt), until },
        'keeping results that were not stored',
      );
    });
  }

  async close(): Promise<void> {
    clearInterval(this.expiryTimer);
    this.closed.abort();
    for (const { over } of this.workdirs.values()) over.abort();
    await Promise.all([
      this.archives.close(),
      this.sweep,
      ...[...this.workdirs.values()].map(({ busy }) => busy),
    ]);
  }

  private async download({
    attempt,
    workdir = '',
    results,
  }: Launch): Promise<{ workdir: string; results?: string }> {
    const acquire = (kind: 'workdir' | 'results', digest: string, what: string): Promise<string> =>
      this.archives.acquire(attempt, kind, digest).catch((error: unknown) => {
        this.archives.release(attempt);
        throw new Error(`cannot download ${what}: ${messageOf(error)}`, { cause: error });
      });
    const files = await Promise.all([
      acquire('workdir', workdir, 'the workdir'),
      results && acquire('results', results, "the earlier attempt's results"),
    ]);
    return { workdir: files[0], results: files[1] };
  }

  private async unpackAfresh(workdir: Workdir, launch: Launch, user: TaskUser | undefined): Promise<void> {
    const { attempt, record, over } = workdir;
    const partial = this.pathOf(attempt, PARTIAL);
    const shipped = await unpack(await this.download(launch), partial, user, over.signal);
    if (collects(record)) await this.records.writeShipped(attempt, shipped);
    this.records.write(attempt, record);
    await rename(partial, this.pathOf(attempt));
  }

  /** Unless newer results were stored since. A link stays behind, since the job has said where the folder is. */
  private async takeOver(earlier: Workdir, later: Workdir, user: TaskUser | undefined): Promise<boolean> {
    if (earlier.over.signal.aborted) await earlier.busy;
    const { outcome, keptUntilMs, startedFrom } = earlier.record;
    if ((!outcome?.results?.kept && keptUntilMs === undefined) || startedFrom !== later.record.startedFrom)
      return false;
    return this.step(earlier, async () => {
      const [from, to] = [this.pathOf(earlier.attempt), this.pathOf(later.attempt)];
      const stat = await lstat(from).catch(() => undefined);
      if (!stat?.isDirectory() || stat.uid !== (user?.uid ?? process.getuid?.())) return false;
      await this.records.copyShipped(earlier.attempt, later.attempt);
      later.record.resumed = true;
      this.records.write(later.attempt, later.record);
      await rename(from, to);
      await symlink(to, from).catch((err: unknown) =>
        this.parts.log.warn({ err, from }, 'cannot leave a link'),
      );
      return true;
    });
  }

  private store(workdir: Workdir, signal: AbortSignal): Promise<Results | undefined> {
    return this.withChanges(workdir, signal, async (changes) =>
      // To report nothing would leave the earlier results standing, though the task has deleted them.
      changes.length === 0 && !workdir.record.resumed
        ? undefined
        : { stored: await uploadResults(this.parts.bytes, workdir.attempt, changes, signal) },
    );
  }

  private notStored(attempt: string, error: unknown): Results {
    const [path, forMs] = [this.pathOf(attempt), this.parts.keepMs];
    if (!existsSync(path)) return { lost: 'the folder is gone from the node' };
    return forMs > 0 ? { kept: { path, forMs, cause: causeOf(error) } } : { lost: causeOf(error) };
  }

  /** When in doubt, it does. */
  private async holdsResults(workdir: Workdir): Promise<boolean> {
    if (!collects(workdir.record) || !existsSync(this.pathOf(workdir.attempt))) return false;
    return this.withChanges(workdir, this.closed.signal, async (changes) =>
      changes.some(({ kind }) => kind === 'file' || kind === 'link'),
    ).catch(() => true);
  }

  private async withChanges<T>(
    { attempt, record }: Workdir,
    signal: AbortSignal,
    use: (changes: ArchiveEntry[]) => Promise<T>,
  ): Promise<T> {
    const shipped = await this.records.readShipped(attempt);
    const selection = new Selection(record.collect);
    const reader = await FolderReader.open(this.pathOf(attempt));
    try {
      return await use(await findChanges({ reader, shipped, selection, signal }, LIMITS.workdirEntries));
    } finally {
      await reader.close();
    }
  }

  private expire(): void {
    for (const workdir of this.workdirs.values()) {
      if ((workdir.record.keptUntilMs ?? Infinity) > Date.now()) continue;
      workdir.record.keptUntilMs = undefined;
      this.parts.log.info({ attempt: workdir.attempt }, 'deleting kept results, whose time is up');
      void this.step(workdir, () => this.remove(workdir));
    }
  }

  private async remove({ attempt }: Workdir): Promise<void> {
    try {
      await rename(this.pathOf(attempt), this.pathOf(attempt, PARTIAL)).catch(
        (error: NodeJS.ErrnoException) =>
          // A full disk may have no room for another name.
          error.code === 'ENOENT' ? undefined : removeTree(this.pathOf(attempt)),
      );
      this.records.remove(attempt);
    } catch (err) {
      this.parts.log.warn({ err, attempt }, 'cannot remove a workdir');
    }
    await this.removePartial(attempt);
    this.workdirs.delete(attempt);
  }

  private removePartial(attempt: string): Promise<void> {
    return removeTree(this.pathOf(attempt, PARTIAL)).catch((err: unknown) =>
      this.parts.log.warn({ err, attempt }, 'cannot remove a workdir'),
    );
  }

  /** If this is not written, a later worker collects again, or keeps the folder longer. */
  private update({ attempt, record }: Workdir, change: WorkdirRecord): void {
    try {
      this.records.write(attempt, Object.assign(record, change));
    } catch (err) {
      this.parts.log.warn({ err, attempt }, "cannot write a workdir's record");
    }
  }

  private add(attempt: string, record: WorkdirRecord): Workdir {
    const workdir = { attempt, record, busy: Promise.resolve(), over: new AbortController() };
    this.workdirs.set(attempt, workdir);
    return workdir;
  }

  private step<T>(workdir: Workdir, work: () => Promise<T>): Promise<T> {
    const done = workdir.busy.then(work);
    workdir.busy = done.catch(() => {});
    return done;
  }

  private pathOf(attempt: string, prefix = WHOLE): string {
    return join(this.parts.folder.work, prefix + encodeURIComponent(attempt));
  }
}
