/** The text of a file, or undefined if it cannot be read. It never throws. */
export type ReadFile = (path: string) => string | undefined;

/** A cgroup of the hierarchy that accounts for memory, or for processors. */
export interface Cgroup {
  version: 1 | 2;
  /** Where the hierarchy is mounted. Nothing above it is read. */
  root: string;
  /** The steps from the root down to the cgroup. */
  path: string[];
}

export function cgroupFolder({ root, path }: Cgroup): string {
  return [root, ...path].join('/');
}

/** The cgroup, and then each one above it. */
export function withAncestors(cgroup: Cgroup | undefined): Cgroup[] {
  if (!cgroup) return [];
  const { path } = cgroup;
  return [cgroup, ...path.map((_, up) => ({ ...cgroup, path: path.slice(0, path.length - up - 1) }))];
}

export function cgroupSteps(path: string): string[] {
  return path.split('/').filter((step) => step !== '');
}

/** The number on the line that starts with `key`, as in memory.stat and /proc/meminfo. */
export function statValue(text: string | undefined, key: string): number | undefined {
  const match = new RegExp(`^${key}:?[ \\t]+(\\d{1,16})(?:[ \\t]+kB)?[ \\t]*$`, 'm').exec(text ?? '');
  return match ? Number(match[1]) : undefined;
}

/** This process's cgroup. A host with both hierarchies accounts in v1 if that has the controller. */
export function locateCgroup(read: ReadFile, controller: 'memory' | 'cpu' = 'memory'): Cgroup | undefined {
  const memberships = read('/proc/self/cgroup') ?? '';
  const v1 = new RegExp(`^\\d+:(?:[^:\\n]*,)?${controller}(?:,[^:\\n]*)?:(.*)$`, 'm').exec(memberships)?.[1];
  const own = v1 ?? /^0::(.*)$/m.exec(memberships)?.[1];
  if (own === undefined) return undefined;
  const steps = cgroupSteps(own);
  const mountType =
    v1 === undefined ? / - cgroup2 / : new RegExp(` - cgroup \\S+ (\\S*,)?${controller}(,|$)`);
  for (const mount of (read('/proc/self/mountinfo') ?? '').split('\n')) {
    const [, , , shown, root] = mount.split(' ');
    if (shown === undefined || root === undefined || !mountType.test(mount)) continue;
    // A container's mount shows only its own part of the hierarchy.
    const hidden = cgroupSteps(shown);
    if (steps.includes('..') || hidden.some((step, depth) => steps[depth] !== step)) continue;
    return { version: v1 === undefined ? 2 : 1, root, path: steps.slice(hidden.length) };
  }
  return undefined;
}
