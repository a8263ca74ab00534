import { BerthError, DRA_API_VERSION, identityOf, LIMITS, manifestObject, objectKind } from '#contracts';
import { parseObject, readObjects, readText, type SourcedObject } from '#manifests';
import { choice } from '../flags.js';
import { pendingParameters } from '../jobs/job-flags.js';
import { sweepOfFields } from '../sweeps/load-sweep.js';
import { completeJob, type LocalParts } from './complete-job.js';
import { likelySlips, type CheckedObject } from './pipeline.js';

export type LoadedObject = SourcedObject & LocalParts & CheckedObject;

const KINDS = ['Job', 'Group', ...objectKind.options];
const SHOWN_OBJECTS = 10;

/** Files written for Kubernetes mix DRA objects with others, and its own Job is not Berth's. */
function checkNotForeign({ apiVersion, kind, metadata }: SourcedObject['value']): void {
  if (typeof apiVersion !== 'string' || typeof kind !== 'string') return;
  if (apiVersion.startsWith('resource.k8s.io/') && KINDS.includes(kind)) {
    if (apiVersion === DRA_API_VERSION) return;
    throw new BerthError(
      'invalid',
      `apiVersion: ${apiVersion} is not read; write the object for ${DRA_API_VERSION}`,
    );
  }
  // These are slips, which the schema names better.
  if (apiVersion === DRA_API_VERSION || (KINDS.includes(kind) && apiVersion !== 'batch/v1')) return;
  const { name } = Object(metadata) as { name?: unknown };
  const object = typeof name === 'string' ? `${kind} ${name}` : kind;
  let instead = '';
  if (kind === 'Namespace') instead = "; a claim's namespace is its project, which needs no creating";
  else if (/^(Pod|Job|CronJob|Deployment|\w+Set)$/.test(kind))
    instead = '; run its command with "berth run --project NAMESPACE --claim NAME"';
  throw new BerthError('invalid', `remove the ${object}, which only Kubernetes reads${instead}`);
}

/** Fills in what only the submitting machine knows, and checks the object. */
async function complete({ value, origin }: SourcedObject, path: string): Promise<LoadedObject> {
  if (typeof value.kind !== 'string')
    throw new BerthError('invalid', `kind: is required; one of ${KINDS.join(', ')}`);
  checkNotForeign(value);
  const object: SourcedObject['value'] = { ...value, kind: choice('kind', value.kind, KINDS) };
  const table = object.kind === 'Job' ? await sweepOfFields(object, path) : undefined;
  if (table) object.parameters = pendingParameters(table);
  const parts = object.kind === 'Job' ? completeJob(object, path) : {};
  return { origin, value: object, ...parts, table, checked: parseObject(manifestObject, object) };
}

function refuseAny(problems: string[]): void {
  if (problems.length === 0) return;
  const more = problems.length > SHOWN_OBJECTS ? [`and ${problems.length - SHOWN_OBJECTS} more`] : [];
  throw new BerthError('invalid', [...problems.slice(0, SHOWN_OBJECTS), ...more].join('\n'));
}

/** The checked objects of all the files, or one error that lists what is wrong with them. `-` is standard input. */
export async function loadManifests(paths: string[]): Promise<LoadedObject[]> {
  const objects: LoadedObject[] = [];
  const problems: string[] = [];
  for (const path of paths) {
    const label = path === '-' ? 'standard input' : path;
    const found = readObjects(label, await readText(path, label));
    if (found.length === 0) problems.push(`${label}: holds no objects`);
    if (objects.length + found.length > LIMITS.appliedObjects)
      throw new BerthError(
        'invalid',
        `${label}: at most ${LIMITS.appliedObjects} objects can be applied at once`,
      );
    for (const object of found) {
      try {
        objects.push(await complete(object, path));
      } catch (error) {
        if (!(error instanceof BerthError)) throw error;
        problems.push(...error.message.split('\n').map((line) => `${object.origin}: ${line}`));
      }
    }
  }
  refuseAny(problems);
  return objects;
}

/** What a cluster refuses whatever it holds, for when none is asked. */
export async function checkAsCluster(objects: LoadedObject[]): Promise<void> {
  const { selectorProblems } = await import('#domain/devices/allocator');
  const { ProjectTree, TreeCheck } = await import('#domain/cluster');
  const projects = objects.flatMap(({ checked }) => (checked.kind === 'Project' ? checked.project : []));
  // A parent that is not in the files may have been applied before.
  const earlier = projects.flatMap(({ parent }) => (parent === undefined ? [] : { name: parent, weight: 1 }));
  const tree = new TreeCheck(new ProjectTree(new Map(earlier.map((it) => [it.name, it])), projects));
  const seen = new Set<string>();
  refuseAny(
    objects.flatMap(({ checked, origin }) => {
      const problems = selectorProblems(checked);
      const identity = identityOf(checked, '(your project)');
      if (identity && seen.has(identity)) problems.push(`${identity} appears twice`);
      if (identity) seen.add(identity);
      return problems.map((problem) => `${origin}: ${problem}`);
    }),
  );
  for (const { checked, origin } of objects) {
    try {
      if (checked.kind === 'Project') tree.check(checked.project.name);
    } catch (error) {
      throw error instanceof BerthError ? new BerthError(error.code, `${origin}: ${error.message}`) : error;
    }
  }
}

/** The cluster names an object by its place in the request; people know it by its place in their file. */
export function withOrigins(error: unknown, objects: LoadedObject[]): unknown {
  if (!(error instanceof BerthError)) return error;
  const message = error.message.replace(
    /^objects\[(\d+)\](?:\.|: )(.*)/gm,
    (whole, index: string, cause: string) => {
      const object = objects[Number(index)];
      if (!object) return whole;
      const slips = error.code === 'unknown-job' ? [...likelySlips(objects, [object])] : [];
      const slip = slips.find(({ reference }) => cause.includes(reference));
      // A name of the file is likelier to be meant than one that the cluster suggests.
      return `${object.origin}: ${slip ? cause.replace(/; did you mean .*/, '') + slip.suggestion : cause}`;
    },
  );
  return new BerthError(error.code, message);
}
