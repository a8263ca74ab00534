import { existsSync } from 'node:fs';
import { setTimeout as delay } from 'node:timers/promises';
import { id } from '#contracts';
import { entriesOf, readText } from './read-text.js';

/** A process id alone may have passed to a stranger. */
export interface ProcessIdentity {
  pid: number;
  /** When it started, in clock ticks since boot. */
  ticks: number;
  boot: string;
}

export interface ProcessFacts extends ProcessIdentity {
  parent: number;
  group: number;
  session: number;
}

/** Set for every task, to a value that no other attempt of any worker has. */
export const MARKER_VARIABLE = 'BERTH_MARKER';
/** USER_HZ, on every architecture that a worker supports. */
export const TICK_MS = 10;
const LONGEST_PAUSE_MS = 1000;
const MAX_GROUP_LEADERS = 64;
export const BOOT_ID = readText('/proc/sys/kernel/random/boot_id')?.trim() ?? 'unknown';
const LISTS_CHILDREN = existsSync(`/proc/${process.pid}/task/${process.pid}/children`);

/** The fields of its `stat`, or of that of one of its threads, from the state on. Undefined once it is reaped. */
export function statOf(pid: number, thread?: string): string[] | undefined {
  const stat = readText(`/proc/${pid}${thread ? `/task/${thread}` : ''}/stat`);
  // The program's name, in parentheses, may hold anything.
  return stat?.slice(stat.lastIndexOf(')') + 2).split(' ');
}

/** Undefined once it has exited, reaped or not. */
export function factsOf(pid: number): ProcessFacts | undefined {
  const fields = statOf(pid);
  if (!fields || (fields[0] === 'Z' && fields[17] === '1')) return undefined;
  return {
    pid,
    parent: Number(fields[1]),
    group: Number(fields[2]),
    session: Number(fields[3]),
    ticks: Number(fields[19]),
    boot: BOOT_ID,
  };
}

export function identify(pid: number): ProcessIdentity | undefined {
  const facts = factsOf(pid);
  return facts && { pid, ticks: facts.ticks, boot: facts.boot };
}

export function isAlive({ pid, ticks, boot }: ProcessIdentity): boolean {
  return boot === BOOT_ID && factsOf(pid)?.ticks === ticks;
}

function numberedEntries(folder: string): number[] {
  return entriesOf(folder).map(Number).filter(Number.isInteger);
}

export function allProcesses(): ProcessFacts[] {
  return numberedEntries('/proc').flatMap((pid) => factsOf(pid) ?? []);
}

/** Those of a file that lists some, such as `cgroup.procs`. */
export function pidsIn(path: string): number[] {
  return readText(path)?.match(/\d+/g)?.map(Number) ?? [];
}

function listedChildren(pid: number): number[] {
  return numberedEntries(`/proc/${pid}/task`).flatMap((thread) =>
    pidsIn(`/proc/${pid}/task/${thread}/children`),
  );
}

function scannedChildren(): (pid: number) => number[] {
  const children = new Map<number, number[]>();
  for (const { pid, parent } of allProcesses()) {
    const siblings = children.get(parent) ?? [];
    siblings.push(pid);
    children.set(parent, siblings);
  }
  return (pid) => children.get(pid) ?? [];
}

export function descendantsOf(roots: number[]): number[] {
  const childrenOf = LISTS_CHILDREN ? listedChildren : scannedChildren();
  const found = new Set(roots.flatMap(childrenOf));
  for (const pid of found) for (const child of childrenOf(pid)) found.add(child);
  return [...found];
}

export function signalAll(pids: number[], signal: NodeJS.Signals): void {
  for (const pid of pids) {
    try {
      process.kill(pid, signal);
    } catch {
      // It has gone in the meantime.
    }
  }
}

export function groupLeadersAmong(pids: number[]): ProcessIdentity[] {
  return pids
    .flatMap((pid) => factsOf(pid) ?? [])
    .filter(({ pid, group }) => pid === group)
    .slice(0, MAX_GROUP_LEADERS)
    .map(({ pid, ticks, boot }) => ({ pid, ticks, boot }));
}

export function markerOf(lock: string, attempt: string): string {
  return `${lock}.${attempt}`;
}

function markerIn(pid: number): string {
  const variables = readText(`/proc/${pid}/environ`)?.split('\0');
  return (
    variables?.find((each) => each.startsWith(`${MARKER_VARIABLE}=`))?.slice(MARKER_VARIABLE.length + 1) ?? ''
  );
}

/** The attempts that were started under this lock, and have a process. */
export function markedAttempts(lock: string): Set<string> {
  const prefix = markerOf(lock, '');
  const markers = numberedEntries('/proc')
    .map(markerIn)
    .filter((marker) => marker.startsWith(prefix));
  return new Set(
    markers.map((marker) => marker.slice(prefix.length)).filter((each) => id.safeParse(each).success),
  );
}

function findOrphans(markers: string[], known: ProcessIdentity[]): number[] {
  const processes = allProcesses();
  const living = new Set(known.filter(isAlive).map(({ pid }) => pid));
  const marked = processes.filter(({ pid }) => living.has(pid) || markers.includes(markerIn(pid)));
  // A task starts in a session of its own, so whatever shares a session with it is its offspring. But a
  // session that a stranger leads is not the task's, even if the marker was copied into it.
  const own = new Set(marked.map(({ pid }) => pid));
  const sessions = new Set(marked.map(({ session }) => session));
  for (const { pid } of processes) if (!own.has(pid)) sessions.delete(pid);
  sessions.delete(0);
  const related = processes
    .filter(({ pid, session }) => own.has(pid) || sessions.has(session))
    .map(({ pid }) => pid);
  return [...related, ...descendantsOf(related)];
}

/** Kills what is left of an attempt whose keeper is gone. Resolves once nothing is. */
export async function killOrphans(markers: string[], known: ProcessIdentity[]): Promise<void> {
  let dying: ProcessIdentity[] = known;
  for (let pauseMs = 10; ; pauseMs = Math.min(pauseMs * 2, LONGEST_PAUSE_MS)) {
    // A process loses its environment some time before it is gone.
    dying = findOrphans(markers, dying).flatMap((pid) => identify(pid) ?? []);
    if (dying.length === 0) return;
    signalAll(dying.map(({ pid }) => pid).reverse(), 'SIGKILL');
    await delay(pauseMs);
  }
}
