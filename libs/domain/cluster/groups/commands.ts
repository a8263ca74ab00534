import type { Demand, GroupRequest } from '#contracts';
import { weightOf } from '../cluster.js';
import { checkSize, nextId, reject, type Context, type Decision } from '../decision.js';
import { Definitions } from '../definitions.js';
import type { Group } from '../entities.js';
import { cancelJob } from '../jobs/end.js';

export function resolveBundles(definitions: Definitions, project: string, request: GroupRequest): Demand[] {
  // Size is checked at each doubling, since a few bytes of input can repeat a large claim thousands of times.
  const bundles: Demand[] = [];
  for (const bundle of request.bundles) {
    const count = bundles.push(definitions.resolve(project, bundle));
    if (Number.isInteger(Math.log2(count)) || count === request.bundles.length)
      checkSize('the group', bundles);
  }
  return bundles;
}

export function checkGroup(
  definitions: Definitions,
  project: string,
  { name, priority }: GroupRequest,
  bundles: Demand[],
): void {
  definitions.tree.checkPriority(project, priority);
  if (definitions.group(name))
    reject('name-taken', `name: a group named ${name} exists; remove it first, or choose another name`);
  definitions.reserve(project, weightOf(bundles, bundles.length));
  definitions.groups.set(name, { project, bundles });
}

export function* addCheckedGroup(
  context: Context,
  project: string,
  { name, strategy, priority }: GroupRequest,
  bundles: Demand[],
): Decision {
  yield {
    type: 'group.created',
    data: {
      group: name,
      project,
      id: nextId(context, 'g'),
      owner: context.actor,
      strategy,
      priority,
      bundles,
    },
  };
}

export function* createGroup(context: Context, project: string, request: GroupRequest): Decision {
  const definitions = new Definitions(context);
  const bundles = resolveBundles(definitions, project, request);
  checkGroup(definitions, project, request, bundles);
  yield* addCheckedGroup(context, project, request, bundles);
}

export function* removeGroup(context: Context, group: Group, note?: string): Decision {
  yield { type: 'group.removed', data: { group: group.name, project: group.project } };
  // Newest first, so that a job is told of the removal, and not of a parent in the group that went before it.
  for (const job of [...group.jobs].reverse())
    if (context.cluster.jobs.has(job.id)) yield* cancelJob(context, job, { reason: 'group-removed', note });
}
