import { type Cluster, type Group, isJob, type Job, pendingOf } from '../cluster/index.js';
import type { Planner } from '../scheduling/index.js';

/** Says why work never starts, once nothing else is left to happen. Work that asks for the same is explained once. */
export function stuckReasons(cluster: Cluster, planner: Planner): (work: Job | Group) => string {
  const known = new Map<string, string>();
  return (work) => {
    if (isJob(work) && work.held) return 'it was held and never released';
    const [pending] = pendingOf(cluster, work);
    if (!pending) return 'it depends on a job that never ended';
    if (isJob(work) && work.spec.group !== undefined) return 'its group never had room for it';
    const key = JSON.stringify([work.project, work.owner, pending.request]);
    let reason = known.get(key);
    if (reason === undefined) {
      const { summary } = planner.explain(
        isJob(work) ? { kind: 'job', name: work.id } : { kind: 'group', name: work.name },
        cluster.shares.clockMs,
      );
      known.set(key, (reason = summary));
    }
    return reason;
  };
}
