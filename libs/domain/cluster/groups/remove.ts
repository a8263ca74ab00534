import type { Context, Decision } from '../decision.js';
import { cancelJob } from '../jobs/cancel.js';
import type { Group } from './group.js';

export function* removeGroup(context: Context, group: Group): Decision {
  yield { type: 'group.removed', data: { group: group.name, project: group.project } };
  for (const job of group.jobs) yield* cancelJob(context, job, 'group-removed');
}
