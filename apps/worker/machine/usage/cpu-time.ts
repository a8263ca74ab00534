// How much CPU time a process tree has used, where no cgroup counts it.
//
// Adding up the times of its processes misses those that come and go between two looks, which is all that a build
// or a shell loop does. But the kernel adds a child's time to whoever reaps it: its parent, or else the keeper. So
// the tree's time is its members' own, and what they and the keeper have reaped.
import { statOf, TICK_MS } from '../processes.js';

const MAX_TRIES = 3;

export interface CpuTime {
  totalMs: number;
  /** Each member's own, by its id and start. */
  ownMs?: Map<string, number>;
}

function timesOf(pid: number): { key: string; ownMs: number; reapedMs: number } | undefined {
  const fields = statOf(pid);
  const sumMs = (at: number): number => (Number(fields?.[at]) + Number(fields?.[at + 1])) * TICK_MS;
  return fields && { key: `${pid}.${fields[19]}`, ownMs: sumMs(11), reapedMs: sumMs(13) };
}

/** `members` lists parents before their children. Nothing if the keeper is gone. */
export function treeCpuTime(keeperPid: number, members: () => number[]): CpuTime | undefined {
  for (let tries = 1; ; tries++) {
    const pids = members();
    const keeper = timesOf(keeperPid);
    if (!keeper) return undefined;
    const times = pids.flatMap((pid) => timesOf(pid) ?? []);
    // A child that was reaped after its parent was read is counted in neither, and all its time would pass for recent.
    if (times.length < pids.length && tries < MAX_TRIES) continue;
    return {
      totalMs: times.reduce((sum, { ownMs, reapedMs }) => sum + ownMs + reapedMs, keeper.reapedMs),
      ownMs: new Map(times.map(({ key, ownMs }) => [key, ownMs])),
    };
  }
}

/** The time of a child whose parent ignores SIGCHLD goes with it. The total then falls, though the others ran. */
export function cpuMsBetween(before: CpuTime, after: CpuTime): number {
  let livingMs = 0;
  for (const [key, ownMs] of after.ownMs ?? []) livingMs += ownMs - (before.ownMs?.get(key) ?? ownMs);
  return Math.max(livingMs, after.totalMs - before.totalMs);
}
