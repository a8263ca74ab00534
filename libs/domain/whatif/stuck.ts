import {
  amountsOfRequest,
  type Cluster,
  excessOf,
  type Group,
  isJob,
  type Job,
  pendingOf,
} from '../cluster/index.js';
import { inOneGo, type Planner } from '../scheduling/index.js';

/** Says why work never starts, once nothing else is left to happen. Work that asks for the same is tried once. */
export function stuckReasons(
  cluster: Cluster,
  planner: Planner,
  nowMs: number,
): (work: Job | Group) => string {
  const isTooLarge = new Map<string, boolean>();
  return (work) => {
    if (isJob(work) && work.held) return 'it was held and never released';
    const [pending] = pendingOf(cluster, work);
    if (!pending) return 'it depends on a job that never ended';
    if (isJob(work) && work.spec.group !== undefined) return 'its group never had room for it';
    if (excessOf(work.account, amountsOfRequest(pending.request)))
      return 'it needs more than a limit of its project allows';
    const key = JSON.stringify(pending.request);
    if (!isTooLarge.has(key)) {
      const asked = isJob(work)
        ? { kind: 'job' as const, name: work.id, brief: true }
        : { kind: 'group' as const, name: work.name, brief: true };
      isTooLarge.set(key, inOneGo(planner.explain(asked, nowMs)).prospect === 'never');
    }
    return isTooLarge.get(key)
      ? 'no node, or set of nodes, could hold it'
      : 'the nodes that could hold it stayed draining, or full of groups';
  };
}
