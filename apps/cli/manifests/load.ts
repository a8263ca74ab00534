import { dirname, resolve } from 'node:path';
import { BerthError, LIMITS, manifestObject, objectKind, parse, sha256 } from '#contracts';
import { readObjects, readText, type SourcedObject } from '#manifests';
import { choice } from '../flags.js';
import { cwdOf, PENDING_DIGEST } from '../jobs/job-flags.js';

export interface LoadedObject extends SourcedObject {
  /** A folder to ship, whose digest is to become the job's `workdir`. */
  folder?: string;
}

const KINDS = ['Job', 'Group', ...objectKind.options];
const SHOWN_OBJECTS = 10;

/** Fills in what only the submitting machine knows, and checks the object. */
function complete({ value, origin }: SourcedObject, path: string): LoadedObject {
  if (typeof value.kind !== 'string')
    throw new BerthError('invalid', `kind: is required; one of ${KINDS.join(', ')}`);
  const object: LoadedObject = { origin, value: { ...value, kind: choice('kind', value.kind, KINDS) } };
  const { kind, cwd, workdir } = object.value;
  if (kind === 'Job' && (cwd === undefined || typeof cwd === 'string'))
    object.value.cwd = cwdOf({ cwd, workdir });
  if (kind === 'Job' && typeof workdir === 'string' && workdir && !sha256.safeParse(workdir).success) {
    object.folder = resolve(dirname(path), workdir);
    object.value.workdir = PENDING_DIGEST;
  }
  parse(manifestObject, object.value);
  return object;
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
        objects.push(complete(object, path));
      } catch (error) {
        if (!(error instanceof BerthError)) throw error;
        problems.push(...error.message.split('\n').map((line) => `${object.origin}: ${line}`));
      }
    }
  }
  if (problems.length === 0) return objects;
  const more = problems.length > SHOWN_OBJECTS ? [`and ${problems.length - SHOWN_OBJECTS} more`] : [];
  throw new BerthError('invalid', [...problems.slice(0, SHOWN_OBJECTS), ...more].join('\n'));
}

/** The cluster names an object by its place in the request; people know it by its place in their file. */
export function withOrigins(error: unknown, objects: SourcedObject[]): unknown {
  if (!(error instanceof BerthError)) return error;
  const message = error.message.replace(/^objects\[(\d+)\](\.|: )/gm, (whole, index: string) => {
    const object = objects[Number(index)];
    return object ? `${object.origin}: ` : whole;
  });
  return new BerthError(error.code, message);
}
