import {
  BerthError,
  didYouMean,
  GPU_CLASS,
  identityOf,
  type Applied,
  type Checked,
  type Fact,
  type ManifestObject,
} from '#contracts';
import { claimKey, sliceSource } from '../cluster.js';
import { checkSize, reject, type Context, type Decision } from '../decision.js';
import { Definitions } from '../definitions.js';
import { addCheckedGroup, checkGroup, resolveBundles } from '../groups/commands.js';
import { NO_PARENTS, type Parents } from '../jobs/parents.js';
import { PipelineError, pipelineOf } from '../jobs/pipeline.js';
import { Submission } from '../jobs/submit.js';
import type { ProjectTree } from '../projects/tree.js';
import { TreeCheck } from '../projects/tree-check.js';

/** An object of a file, with the project that it goes to. */
export interface ProjectObject {
  object: ManifestObject;
  project: string;
}

/** Nothing is left to check in it. */
type Outcome = Decision<Omit<Applied, 'kind'>>;

function* replace(name: string, before: unknown, after: unknown, fact: Fact | Decision): Outcome {
  if (JSON.stringify(before) === JSON.stringify(after)) return { name, action: 'unchanged' };
  if ('type' in fact) yield fact;
  else yield* fact;
  return { name, action: before === undefined ? 'created' : 'updated' };
}

function* created(job: Decision<string>): Outcome {
  return { name: yield* job, action: 'created' };
}

function check(
  context: Context,
  definitions: Definitions,
  jobs: Submission,
  treeCheck: TreeCheck,
  { object, project }: ProjectObject,
): Outcome {
  const { cluster } = context;
  if (object.kind === 'Job') return created(jobs.check(project, object.job, object.job.spec.name));
  if (object.kind === 'Group') {
    const { name, strategy, priority } = object.group;
    const bundles = resolveBundles(definitions, project, object.group);
    const group = cluster.groups.get(name);
    const before = group && [
      group.project,
      group.strategy,
      group.priority,
      group.bundles.map(({ demand }) => demand),
    ];
    const after = [project, strategy, priority, bundles];
    if (JSON.stringify(before) !== JSON.stringify(after))
      checkGroup(definitions, project, object.group, bundles);
    return replace(name, before, after, addCheckedGroup(context, project, object.group, bundles));
  }
  checkSize(`the ${object.kind}`, object);
  if (object.kind === 'NodeType') {
    const { type } = object;
    return replace(type.name, cluster.nodeTypes.get(type.name), type, {
      type: 'nodetype.applied',
      data: { type },
    });
  }
  if (object.kind === 'Project') {
    const { name } = object.project;
    treeCheck.check(name);
    const before = cluster.shares.projects.get(name);
    return replace(name, before && { ...before, position: undefined }, object.project, {
      type: 'project.applied',
      data: { project: name, object: object.project },
    });
  }
  const { name } = object.metadata;
  if (object.kind === 'DeviceClass')
    return replace(name, cluster.deviceClasses.get(name), object, {
      type: 'deviceclass.applied',
      data: { object },
    });
  if (object.kind === 'ResourceSlice') {
    return replace(name, cluster.devices.source(sliceSource(name))?.slices, [object], {
      type: 'slice.applied',
      data: { object },
    });
  }
  const { devices } = object.kind === 'ResourceClaim' ? object.spec : object.spec.spec;
  definitions.claims.set(claimKey(project, name), devices);
  return replace(name, cluster.claims.get(claimKey(project, name)), devices, {
    type: 'claim.applied',
    data: { project, name, devices },
  });
}

type Placed = [index: number, entry: ProjectObject];

function refusalAt(index: number, error: unknown): unknown {
  return error instanceof BerthError
    ? new BerthError(error.code, `objects[${index}]: ${error.message}`)
    : error;
}

/** Definitions first, with projects from the top down; then groups, which use them, and then jobs, which use both, with parents before dependents. */
function inOrder(objects: readonly ProjectObject[], tree: ProjectTree): Placed[] {
  const depths = objects.map(({ object }) =>
    object.kind === 'Project' ? tree.lineOf(object.project.name).length : 0,
  );
  const depthOf = ([index]: Placed): number => depths[index] ?? 0;
  const all = [...objects.entries()];
  const ofKind = (wanted: (kind: string) => boolean): Placed[] =>
    all.filter(([, { object }]) => wanted(object.kind));
  const jobs = ofKind((kind) => kind === 'Job');
  try {
    const { order } = pipelineOf(
      objects.flatMap(({ object }) => (object.kind === 'Job' ? object.job.spec : [])),
    );
    return [
      ...ofKind((kind) => kind !== 'Group' && kind !== 'Job').sort((a, b) => depthOf(a) - depthOf(b)),
      ...ofKind((kind) => kind === 'Group'),
      ...order.map((place) => jobs[place] as Placed),
    ];
  } catch (error) {
    throw error instanceof PipelineError ? refusalAt(jobs[error.place]?.[0] ?? 0, error) : error;
  }
}

/** Checks every object before it yields anything. Their order in the file does not matter. */
export function* applyObjects(
  context: Context,
  objects: readonly ProjectObject[],
  parents: Parents = NO_PARENTS,
): Decision<Applied[]> {
  const projects = objects.flatMap(({ object }) => (object.kind === 'Project' ? object.project : []));
  const definitions = new Definitions(context, projects);
  const seen = new Set<string>();
  const jobs = new Submission(context, parents, definitions);
  const treeCheck = new TreeCheck(definitions.tree);
  const steps = inOrder(objects, definitions.tree).map(([index, entry]) => {
    try {
      const identity = identityOf(entry.object, entry.project);
      if (identity && seen.has(identity)) reject('invalid', `${identity} appears twice`);
      if (identity) seen.add(identity);
      return { index, kind: entry.object.kind, step: check(context, definitions, jobs, treeCheck, entry) };
    } catch (error) {
      throw refusalAt(index, error);
    }
  });
  const applied: Applied[] = [];
  for (const { index, kind, step } of steps) applied[index] = { kind, ...(yield* step) };
  return applied;
}

export function* deleteObject(
  { cluster }: Context,
  { kind, name }: Checked<'delete'>,
  project: string,
): Decision {
  const isClaim = kind === 'ResourceClaim' || kind === 'ResourceClaimTemplate';
  const found = isClaim
    ? cluster.claims.has(claimKey(project, name))
    : kind === 'ResourceSlice'
      ? cluster.devices.source(sliceSource(name))
      : { NodeType: cluster.nodeTypes, DeviceClass: cluster.deviceClasses, Project: cluster.shares.projects }[
          kind
        ].has(name);
  if (!found) {
    const guess = kind === 'Project' ? didYouMean(name, cluster.shares.projects.keys()) : '';
    reject('unknown-object', `no ${kind} is named ${name}${isClaim ? ` in project ${project}` : guess}`);
  }
  if (kind === 'DeviceClass' && name === GPU_CLASS.metadata.name)
    reject('invalid', `name: ${name} is built in`);
  if (kind === 'Project') new TreeCheck(cluster.shares.tree).checkRemoval(name);
  const scope = kind === 'Project' ? name : isClaim ? project : undefined;
  yield { type: 'object.deleted', data: { kind, name, project: scope } };
}
