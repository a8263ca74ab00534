import { existsSync, statfsSync, statSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { BerthError } from '#contracts';
import { type Cgroup, cgroupFolder, cgroupSteps, locateCgroup } from '#domain/admission';
import type { Log } from '#runtime';
import { AttemptCgroups, WORKER_LEAF } from '../machine/attempt-cgroups.js';
import { readText } from '../machine/read-text.js';
import { callThroughPerl } from '../machine/perl.js';
import type { WorkerOptions } from './options.js';

const CGROUP2_MAGIC = 0x63677270;

export function ownCgroup({ cgroupRoot, cgroup = '/' }: WorkerOptions): Cgroup | undefined {
  const path = cgroupSteps(cgroup);
  const isV1 = cgroupRoot !== undefined && existsSync(join(cgroupRoot, ...path, 'memory.limit_in_bytes'));
  const found: Cgroup | undefined =
    cgroupRoot === undefined
      ? locateCgroup(readText)
      : { version: isV1 ? 1 : 2, root: resolve(cgroupRoot), path };
  return found?.path.at(-1) === WORKER_LEAF ? { ...found, path: found.path.slice(0, -1) } : found;
}

/**
 * Being able to write proves nothing: root can write anywhere, and a desktop user owns the cgroup of a terminal
 * that other programs share. The cgroup must have been handed over, and hold nobody else.
 */
function isDelegated(folder: string, perl: string): boolean {
  const members = [folder, join(folder, WORKER_LEAF)].flatMap(
    (each) => readText(join(each, 'cgroup.procs'))?.match(/\d+/g) ?? [],
  );
  if (!members.includes(String(process.pid)) || statfsSync(folder).type !== CGROUP2_MAGIC) return false;
  if (
    readText(join(folder, 'cgroup.procs'))
      ?.match(/\d+/g)
      ?.some((pid) => Number(pid) !== process.pid)
  )
    return false;
  if (!/\bmemory\b/.test(readText(join(folder, 'cgroup.controllers')) ?? '')) return false;
  const uid = process.getuid?.();
  if (uid !== 0) return statSync(join(folder, 'cgroup.subtree_control')).uid === uid;
  return callThroughPerl(perl, ['delegated', folder]).status === 0;
}

/** Undefined when memory is to be sampled. */
export function attemptCgroups(
  cgroup: Cgroup | undefined,
  enforce: WorkerOptions['enforce'],
  perl: string,
  log: Log,
): AttemptCgroups | undefined {
  if (enforce === 'sample') return undefined;
  const folder = cgroup?.version === 2 ? cgroupFolder(cgroup) : undefined;
  try {
    if (folder && (enforce === 'cgroup' || isDelegated(folder, perl))) return new AttemptCgroups(folder);
    if (enforce === 'cgroup') throw new Error('this machine does not account for memory with cgroup v2');
  } catch (err) {
    if (enforce === 'cgroup') throw new BerthError('invalid', `--enforce: ${(err as Error).message}`);
    log.warn({ err }, 'cannot use the delegated cgroup; sampling memory instead');
  }
  return undefined;
}
