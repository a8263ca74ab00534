import { type Cgroup, cgroupFolder, type ReadFile, withAncestors } from './cgroup.js';

function quotaMillis(read: ReadFile, cgroup: Cgroup): number {
  const folder = cgroupFolder(cgroup);
  const [quota = 0, period = 0] = (
    cgroup.version === 2
      ? (read(`${folder}/cpu.max`)?.split(' ') ?? [])
      : [read(`${folder}/cpu.cfs_quota_us`), read(`${folder}/cpu.cfs_period_us`)]
  ).map(Number);
  // No limit is `max` in cgroup v2, and -1 in v1.
  return quota > 0 && period > 0 ? Math.ceil((1000 * quota) / period) : Infinity;
}

/** The lowest quota of the cgroup and its ancestors, or Infinity. */
export function cpuLimitMillis(read: ReadFile, cgroup: Cgroup | undefined): number {
  return Math.min(...withAncestors(cgroup).map((each) => quotaMillis(read, each)));
}
