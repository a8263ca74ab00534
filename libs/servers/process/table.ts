import { execFileSync } from 'node:child_process';
import { readdirSync, readFileSync } from 'node:fs';

/** A pid alone may by now belong to someone else; with its start time it names one process for good. */
export interface ProcessId {
  pid: number;
  started: string;
}

export interface ProcessEntry extends ProcessId {
  parent: number;
  commandLine: string;
  /** Stopped by a signal such as SIGSTOP. */
  frozen: boolean;
}

let bootId: string | undefined;

function fromProc(pid: number): ProcessEntry | undefined {
  bootId ??= readFileSync('/proc/sys/kernel/random/boot_id', 'utf8').trim();
  try {
    const stat = readFileSync(`/proc/${pid}/stat`, 'utf8');
    const fields = stat.slice(stat.lastIndexOf(')') + 2).split(' ');
    // A killed process shows as a zombie while its other threads still hold its files and ports.
    if (/[ZX]/.test(fields[0] ?? '') && Number(fields[17]) <= 1) return undefined;
    const commandLine = readFileSync(`/proc/${pid}/cmdline`, 'utf8').replaceAll('\0', ' ').trim();
    return {
      pid,
      started: `${bootId}/${fields[19]}`,
      parent: Number(fields[1]),
      commandLine,
      frozen: fields[0] === 'T',
    };
  } catch {
    return undefined;
  }
}

function fromPs(selection: string[]): ProcessEntry[] {
  let listing: string;
  try {
    listing = execFileSync('ps', [...selection, '-ww', '-o', 'pid=,ppid=,stat=,lstart=,command='], {
      encoding: 'utf8',
      env: { ...process.env, LC_ALL: 'C', TZ: 'UTC' },
      maxBuffer: 2 ** 26,
    });
  } catch {
    return [];
  }
  return [...listing.matchAll(/^ *(\d+) +(\d+) +([^Z ])\S* +(.{24}) +(.*)$/gm)].map(
    ([, pid, parent, state, started = '', commandLine = '']) => ({
      pid: Number(pid),
      parent: Number(parent),
      started,
      commandLine,
      frozen: state === 'T',
    }),
  );
}

const lookUp = (pid: number): ProcessEntry | undefined =>
  process.platform === 'linux' ? fromProc(pid) : fromPs(['-p', String(pid)])[0];

export function identify(pid: number): ProcessId | undefined {
  const entry = lookUp(pid);
  return entry && { pid, started: entry.started };
}

export function isAlive({ pid, started }: ProcessId): boolean {
  return lookUp(pid)?.started === started;
}

export function isFrozen({ pid, started }: ProcessId): boolean {
  const entry = lookUp(pid);
  return entry?.started === started && entry.frozen;
}

export function listProcesses(): ProcessEntry[] {
  if (process.platform !== 'linux') return fromPs(['-A']);
  return readdirSync('/proc').flatMap((name) => (/^\d+$/.test(name) ? (fromProc(Number(name)) ?? []) : []));
}

export function descendantsOf(roots: ProcessId[]): ProcessEntry[] {
  const children = new Map<number, ProcessEntry[]>();
  for (const entry of listProcesses()) {
    const siblings = children.get(entry.parent) ?? [];
    children.set(entry.parent, siblings);
    siblings.push(entry);
  }
  const found = roots.filter(isAlive).flatMap(({ pid }) => children.get(pid) ?? []);
  for (const { pid } of found) found.push(...(children.get(pid) ?? []));
  return found;
}

/** Those that were started with this variable, and what they started. Only Linux shows this. */
export function processesWith(variable: string, value: string): ProcessEntry[] {
  return listProcesses().filter(({ pid }) => {
    try {
      return readFileSync(`/proc/${pid}/environ`, 'utf8').split('\0').includes(`${variable}=${value}`);
    } catch {
      return false;
    }
  });
}
