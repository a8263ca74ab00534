import type { Cluster, Group, Job } from '#domain/cluster';
import { sees } from '../access/caller.js';
import type { Call, Handlers } from '../call.js';
import { first } from '../paging.js';
import { runningJobsAt } from './past-job-list.js';

/** Of the nodes, and in the past also of the jobs and of the groups that are looked at. */
const MOST_FOUND = 1000;

type Holder = Pick<Job, 'owner' | 'project'> & { id: string; name?: string };

const mentions = ({ id, name = '', owner, project }: Holder, search: string): boolean =>
  [id, name, owner, project].some((text) => text.toLowerCase().includes(search));

function* nodesHeldBy(call: Call, { attempts, groups }: Cluster, search: string): Generator<string> {
  const verdicts = new Map<Job, boolean>();
  for (const { job, node, queuedAhead } of attempts.values()) {
    if (!verdicts.has(job))
      verdicts.set(
        job,
        sees(call.caller, job) &&
          mentions({ id: job.id, name: job.spec.name, owner: job.owner, project: job.project }, search),
      );
    if (verdicts.get(job) && !queuedAhead) yield node.name;
  }
  const isFound = (group: Group): boolean =>
    sees(call.caller, group) && mentions({ ...group, id: '' }, search);
  for (const { bundles } of [...groups.values()].filter(isFound))
    for (const { node } of bundles) if (node) yield node.name;
}

export const nodeSearchHandlers: Handlers<'node.search'> = {
  async 'node.search'({ holder }, call) {
    const search = holder.toLowerCase();
    const [jobs, groups]: [string[], string[]] = [[], []];
    if (call.moment) {
      groups.push(...first((await call.outline()).groups.keys(), MOST_FOUND + 1));
      for await (const { jobs: some } of runningJobsAt(call, { projects: call.caller.projects }))
        if (jobs.push(...some.filter((job) => mentions(job, search)).map(({ id }) => id)) > MOST_FOUND) break;
    }
    const nodes = await call.readAt({ jobs: jobs.slice(0, MOST_FOUND), groups }, (cluster) => [
      ...new Set(nodesHeldBy(call, cluster, search)),
    ]);
    const more = [nodes, jobs, groups].some(({ length }) => length > MOST_FOUND);
    return { nodes: nodes.slice(0, MOST_FOUND), more };
  },
};
