import type { Demand, JobRequest, JobSpec } from '#contracts';
import { weightOf } from '../cluster.js';
import { checkSize, nextId, reject, type Context, type Decision } from '../decision.js';
import { Definitions } from '../definitions.js';
import { refusalInReservation } from '../node-info.js';

function checkGroup(
  definitions: Definitions,
  project: string,
  { group: name, bundle, demand }: JobSpec,
): void {
  if (name === undefined) return;
  const group = definitions.group(name);
  if (group?.project !== project)
    reject('unknown-group', `group: project ${project} has no group named ${name}`);
  if (bundle !== undefined && bundle >= group.bundles.length)
    reject('invalid', `bundle: group ${name} has bundles 0 to ${group.bundles.length - 1}`);
  const holds = (reserved: Demand, index: number): boolean =>
    (bundle ?? index) === index && !refusalInReservation(reserved, demand);
  if (group.bundles.some(holds)) return;
  const where = bundle === undefined ? 'any bundle' : `bundle ${bundle}`;
  reject(
    'invalid',
    `group: a task asks for more cpu, memory, gpu or resources than ${where} of ${name} reserves`,
  );
}

export function checkJob(definitions: Definitions, project: string, request: JobRequest): JobSpec {
  const spec = { ...request.spec, demand: definitions.resolve(project, request.spec.demand) };
  checkSize('the job', spec);
  checkGroup(definitions, project, spec);
  definitions.reserve(project, weightOf(spec));
  return spec;
}

/** Gives the job's id. */
export function* addCheckedJob(context: Context, project: string, spec: JobSpec): Decision<string> {
  const job = nextId(context, 'j');
  yield { type: 'job.submitted', data: { job, project, owner: context.actor, spec } };
  return job;
}

export function* submitJob(context: Context, project: string, request: JobRequest): Decision<string> {
  return yield* addCheckedJob(context, project, checkJob(new Definitions(context), project, request));
}
