import { LIMITS, type ManifestObject, type Result } from '#contracts';
import { applyObjects, deleteObject, referencesOf, reject, type Cluster } from '#domain/cluster';
import { projectFor, requireAdministrator, type Caller } from '../access/caller.js';
import type { Call, Handlers } from '../call.js';
import { Pacer } from '../pacer.js';
import { noticesOnApplied } from './notices.js';
import { parentsOf } from './parents.js';
import { APPLY_SLICE_MS, withStoredObjects } from './stored-objects.js';
import { checkAdminAccess, checkDemands, checkJob, checkSelectors, projectOfJob } from './validation.js';

async function check(call: Call, object: ManifestObject, prefix: string): Promise<void> {
  const { caller } = call;
  if (object.kind === 'Job') return checkJob(call, object.job, prefix);
  if (object.kind === 'Group') return checkDemands(caller, object.group.bundles, `${prefix}bundles.`);
  if (object.kind === 'ResourceClaim') checkAdminAccess(caller, object.spec.devices, prefix);
  else if (object.kind === 'ResourceClaimTemplate')
    checkAdminAccess(caller, object.spec.spec.devices, prefix);
  else requireAdministrator(caller, `${prefix}kind: a ${object.kind}`);
  checkSelectors(object, prefix);
}

/** A claim's namespace is its project. The other DRA objects and node types belong to none. */
function projectOf(caller: Caller, cluster: Cluster, object: ManifestObject): string {
  if (object.kind === 'Job') return projectOfJob(caller, cluster, object.job);
  if (object.kind === 'Group') return projectFor(caller, object.group.project);
  return object.kind === 'ResourceClaim' || object.kind === 'ResourceClaimTemplate'
    ? projectFor(caller, object.metadata.namespace)
    : '';
}

async function apply(call: Call, objects: ManifestObject[]): Promise<Result<'apply'>> {
  const pacer = new Pacer(call.term.ports.host.clock, APPLY_SLICE_MS);
  for (const [index, object] of objects.entries()) {
    await check(call, object, `objects[${index}].`);
    await pacer.pauseIfDue();
  }
  const jobs = objects.flatMap((object) => (object.kind === 'Job' ? object.job.spec : []));
  const lists = jobs.flatMap(({ dependencies = {} }) => Object.values(dependencies));
  if (lists.reduce((sum, { length }) => sum + length, 0) > LIMITS.appliedEdges)
    reject(
      'too-large',
      `at most ${LIMITS.appliedEdges} dependencies can be applied at once; between two large stages, put one job that follows the first and that the second follows`,
    );
  const outside = referencesOf(jobs);
  for (const { name = '' } of jobs) outside.delete(name);
  const parents = await parentsOf(call, outside);
  const applied = await call.decide((context) =>
    applyObjects(
      context,
      objects.map((object) => ({ object, project: projectOf(call.caller, context.cluster, object) })),
      parents,
    ),
  );
  return { objects: applied, notices: noticesOnApplied(call, applied) };
}

export const objectHandlers: Handlers<'apply' | 'delete'> = {
  apply: ({ objects = [], parts }, call) =>
    parts ? withStoredObjects(call, parts, (stored) => apply(call, stored)) : apply(call, objects),

  async delete(command, call) {
    if (!command.kind.startsWith('ResourceClaim'))
      requireAdministrator(call.caller, `deleting a ${command.kind}`);
    const project = projectFor(call.caller, command.project);
    await call.decide((context) => deleteObject(context, command, project));
    return {};
  },
};
