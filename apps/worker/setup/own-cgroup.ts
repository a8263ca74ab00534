import { existsSync, statfsSync, statSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { BerthError } from '#contracts';
import {
  type Cgroup,
  cgroupFolder,
  cgroupSteps,
  locateCgroup,
  obtainableMemoryBytes,
} from '#domain/admission';
import type { Log } from '#runtime';
import { AttemptCgroups, type Controller, CONTROLLERS, WORKER_LEAF } from '../machine/attempt-cgroups.js';
import { UnreservedMemory } from '../machine/memory/unreserved-memory.js';
import { processLimits } from '../machine/process-limits.js';
import { pidsIn } from '../machine/processes.js';
import { readText } from '../machine/read-text.js';
import { callThroughPerl } from '../machine/perl.js';
import { cpuMillisOf, memoryLimitBytes } from './offer.js';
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
  const own = pidsIn(join(folder, 'cgroup.procs'));
  const members = [...own, ...pidsIn(join(folder, WORKER_LEAF, 'cgroup.procs'))];
  if (!members.includes(process.pid) || statfsSync(folder).type !== CGROUP2_MAGIC) return false;
  if (own.some((pid) => pid !== process.pid)) return false;
  const uid = process.getuid?.();
  if (uid !== 0) return statSync(join(folder, 'cgroup.subtree_control')).uid === uid;
  return callThroughPerl(perl, ['delegated', folder]).status === 0;
}

/** Undefined when the worker has no cgroup to divide. */
export function attemptCgroups(
  cgroup: Cgroup | undefined,
  options: WorkerOptions,
  perl: string,
  log: Log,
): AttemptCgroups | undefined {
  const { enforce, maxProcesses } = options;
  if (enforce === 'sample') return undefined;
  try {
    if (cgroup?.version === 2 && (enforce === 'cgroup' || isDelegated(cgroupFolder(cgroup), perl))) {
      const processes = processLimits(readText, cgroup, process.getuid?.() === 0, maxProcesses);
      return new AttemptCgroups(cgroupFolder(cgroup), { cpuMillis: cpuMillisOf(cgroup, options), processes });
    }
    if (enforce === 'cgroup') throw new Error('this machine does not account for memory with cgroup v2');
  } catch (err) {
    if (err instanceof BerthError) throw err;
    if (enforce === 'cgroup') throw new BerthError('invalid', `--enforce: ${(err as Error).message}`);
    log.warn({ err }, 'cannot use the delegated cgroup; sampling memory instead');
  }
  return undefined;
}

export function unreservedMemory(
  cgroup: Cgroup | undefined,
  cgroups: AttemptCgroups | undefined,
): UnreservedMemory {
  return new UnreservedMemory({
    limitBytes: memoryLimitBytes(cgroup),
    obtainableBytes: () => obtainableMemoryBytes(readText, cgroup),
    pool: cgroups?.pool,
  });
}

/** Warns of what was expected and is lacking, and gives the fields of the first log line. */
export function enforcementOf(
  cgroups: AttemptCgroups | undefined,
  { maxProcesses }: WorkerOptions,
  log: Log,
): Record<string, unknown> {
  const has = (controller: Controller): boolean => !!cgroups?.controllers.has(controller);
  const lacks = {
    memory: 'memory is only sampled',
    cpu: 'cores are not shared by reservation',
    pids: 'processes are not limited',
  };
  for (const controller of CONTROLLERS)
    if (cgroups && !has(controller))
      log.warn({}, `the worker's cgroup lacks the ${controller} controller, so ${lacks[controller]}`);
  if (!cgroups && maxProcesses !== undefined)
    log.warn({}, '--max-processes has no effect without a delegated cgroup');
  return {
    enforce: has('memory') ? 'cgroup' : 'sample',
    cores: has('cpu') ? 'by reservation' : 'not enforced',
    processes: has('pids') ? cgroups?.settings.processes : 'not limited',
  };
}
