import type { Assignment } from '#contracts';
import { isCleared, type Attempt } from '#domain/cluster';

/** Time is sent as what is left, since the worker's clock may differ. */
export function assignmentOf(attempt: Attempt, nowMs: number): Assignment {
  const { placed, stopping, leader } = attempt;
  const { command, env, cwd, workdir, secrets, timeoutMs, tasks, gang, graceMs } = attempt.job.spec;
  return {
    command,
    ...placed,
    env,
    cwd,
    workdir,
    secrets,
    timeoutMs,
    tasks,
    leader,
    gang: gang !== undefined,
    phase: stopping ? 'stop' : isCleared(attempt) ? 'run' : 'admit',
    graceMs: stopping ? Math.max(0, Math.round(stopping.killAtMs - nowMs)) : graceMs,
  };
}

/** For one message: only the first attempt of each job carries its command and environment. */
export function abridged(assignments: Assignment[]): Assignment[] {
  const jobs = new Set<string>();
  return assignments.map((assignment) => {
    if (jobs.has(assignment.job)) return { ...assignment, command: [], env: undefined };
    jobs.add(assignment.job);
    return assignment;
  });
}
