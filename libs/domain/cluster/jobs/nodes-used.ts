// Which nodes a job runs on, or ran on. An array may use thousands, so only a few are named.
import type { EndedAttempt, JobSummary } from '#contracts';
import type { Job } from '../entities.js';

const LISTED_NODES = 8;

export function noteNode(job: Job, { node, reason }: EndedAttempt): void {
  const { ranOn = [] } = job;
  if (reason !== 'DECLINED' && ranOn.length <= LISTED_NODES && !ranOn.includes(node))
    job.ranOn = [...ranOn, node];
}

export function nodesOf({ attempts, tasks, ranOn }: Job): Pick<JobSummary, 'nodes' | 'moreNodes'> {
  const names = new Set(tasks.isDone ? ranOn : undefined);
  for (const { node } of attempts) if (names.add(node.name).size > LISTED_NODES) break;
  if (names.size === 0) return {};
  return {
    nodes: [...names].sort().slice(0, LISTED_NODES),
    moreNodes: names.size > LISTED_NODES || undefined,
  };
}
