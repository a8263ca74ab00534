import { type ChildProcess, spawn } from 'node:child_process';
import fs from 'node:fs';
import { connect, type Socket } from 'node:net';
import { join, parse } from 'node:path';
import { LIMITS } from '#contracts';
import type { Log } from '#runtime';
import type { WorkerFolder } from '../folder.js';
import { allProcesses, type ProcessIdentity } from '../processes.js';
import { readText } from '../read-text.js';
import { PERL_FOLDER } from '../perl.js';

const SPOOL_LIMITS = {
  chunkBytes: LIMITS.blobBytes,
  segmentBytes: 8 * 2 ** 20,
  /** A task waits while this much of its output is not released. */
  backlogBytes: 256 * 2 ** 20,
};
const PROCESS_TITLE = 'berth-keeper';

export interface KeeperSettings {
  perl: string;
  folder: Pick<WorkerFolder, 'path' | 'lock' | 'keepers'>;
  /** How long a task may stay paused. */
  unheardMs: number;
}

export interface FoundKeeper {
  identity: ProcessIdentity;
  hasSocket: boolean;
}

function inodeOf(path: string): string | undefined {
  try {
    const { dev, ino } = fs.statSync(path, { bigint: true });
    return `${dev}:${ino}`;
  } catch {
    return undefined;
  }
}

function runsAsThisUser(pid: number): boolean {
  return Number(/^Uid:\s+(\d+)/m.exec(readText(`/proc/${pid}/status`) ?? '')?.[1]) === process.getuid?.();
}

/**
 * What keepers have in a worker's folder: their program, and for each one `<pid>.sock` and `<pid>.relay`, on which
 * it listens, and `<pid>.log`, which is its standard error.
 */
export class KeeperFolder {
  private readonly path: string;
  private readonly main: string;

  /** Logs and deletes what dead keepers left. */
  constructor(
    private readonly settings: KeeperSettings,
    readonly log: Log,
  ) {
    this.path = settings.folder.keepers;
    this.main = join(this.copyProgram(), 'main.pl');
    const names = fs.readdirSync(this.path);
    const pids = new Set(names.map((name) => Number(parse(name).name)).filter(Number.isInteger));
    for (const pid of pids) if (!readText(`/proc/${pid}/cmdline`)?.startsWith(PROCESS_TITLE)) this.clear(pid);
  }

  /** The living keepers of this folder, whoever started them. Those of a copy or its original are not among them. */
  find(): FoundKeeper[] {
    const { path, lock } = this.settings.folder;
    const titled = allProcesses().flatMap((facts) => {
      const title = readText(`/proc/${facts.pid}/cmdline`)?.replaceAll('\0', ' ').trimEnd() ?? '';
      // Anyone can take a title, but not as this user.
      if (!title.startsWith(`${PROCESS_TITLE} `) || !runsAsThisUser(facts.pid)) return [];
      if (`${title} `.includes(` lock=${lock} `)) return [{ ...facts, hasSocket: true }];
      // Release 0.1.0 names only a path, which in another mount namespace may lead elsewhere.
      const named = /^\S+ (\/.*)\/state\/lock$/s.exec(title)?.[1];
      const isOwn = named !== undefined && inodeOf(`/proc/${facts.pid}/root${named}`) === inodeOf(path);
      return isOwn ? [{ ...facts, hasSocket: false }] : [];
    });
    // Until exec a task has its keeper's title.
    return titled
      .filter(({ parent }) => !titled.some(({ pid }) => pid === parent))
      .map(({ pid, ticks, boot, hasSocket }) => ({ identity: { pid, ticks, boot }, hasSocket }));
  }

  /** Its descriptor 3 is a socket. It has no `pid` if it could not be made. */
  spawn(): ChildProcess {
    const { perl, folder, unheardMs } = this.settings;
    const settings = Object.entries({
      folder: folder.path,
      lock: folder.lock,
      socketFolder: this.path,
      unheardMs,
      ...SPOOL_LIMITS,
    });
    const newLog = join(this.path, 'new.log');
    const stderr = this.tryTo("open a keeper's log", () => fs.openSync(newLog, 'a', 0o600));
    try {
      const child = spawn(perl, [this.main, ...settings.map(([name, value]) => `${name}=${value}`)], {
        argv0: PROCESS_TITLE,
        cwd: '/',
        env: {},
        // Ctrl-C in the worker's terminal is for the worker alone.
        detached: true,
        stdio: ['ignore', 'ignore', stderr ?? 'ignore', 'pipe'],
      }).on('error', (err) => this.log.error({ err }, 'cannot start a keeper'));
      const { pid } = child;
      if (pid !== undefined && stderr !== undefined)
        this.tryTo("name a keeper's log", () => fs.renameSync(newLog, this.logOf(pid)));
      return child;
    } finally {
      if (stderr !== undefined) fs.closeSync(stderr);
    }
  }

  /** Undefined if the folder cannot be opened. */
  connect(pid: number, socket: 'sock' | 'relay' = 'sock'): Socket | undefined {
    const folder = this.tryTo("open the keepers' folder", () => fs.openSync(this.path, 'r'));
    if (folder === undefined) return undefined;
    // A socket's address holds 108 bytes at most, and the folder's path may be longer.
    const path = `/proc/self/fd/${folder}/${pid}.${socket}`;
    return connect({ path, allowHalfOpen: socket === 'relay' }).on('close', () => fs.closeSync(folder));
  }

  logLine(pid: number, text: string): void {
    this.log.warn({ keeper: pid }, `keeper: ${text}`);
  }

  /** Moves the lines of its standard error to the worker's log. It must be connected or dead, and so not writing. */
  forwardLog(pid: number): void {
    const text = readText(this.logOf(pid));
    if (!text) return;
    for (const line of text.trimEnd().split('\n')) this.logLine(pid, line);
    this.tryTo("empty a keeper's log", () => fs.truncateSync(this.logOf(pid)));
  }

  /** For a keeper that has exited. */
  clear(pid: number): void {
    this.forwardLog(pid);
    for (const name of [`${pid}.log`, `${pid}.sock`, `${pid}.relay`])
      this.tryTo("remove a keeper's file", () => fs.rmSync(join(this.path, name), { force: true }));
  }

  private logOf(pid: number): string {
    return join(this.path, `${pid}.log`);
  }

  /** An upgrade may replace the installed files while this worker still starts keepers. Returns where to run. */
  private copyProgram(): string {
    const copied = this.tryTo("copy the keeper's program", () => {
      const copy = join(this.path, 'program');
      fs.mkdirSync(copy, { recursive: true, mode: 0o700 });
      for (const name of fs.readdirSync(PERL_FOLDER).filter((each) => /\.p[lm]$/.test(each)))
        fs.writeFileSync(join(copy, name), fs.readFileSync(join(PERL_FOLDER, name)));
      return copy;
    });
    return copied ?? PERL_FOLDER;
  }

  /** Tasks run even if the disk refuses all of this. */
  private tryTo<T>(action: string, work: () => T): T | undefined {
    try {
      return work();
    } catch (err) {
      this.log.warn({ err }, `cannot ${action}`);
      return undefined;
    }
  }
}
