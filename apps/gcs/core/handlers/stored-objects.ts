/**
 * An `apply` that is too large for one request names parts that its caller has stored.
 *
 * One large request would have to be held before its token is checked, would not pass from a standby to the leader,
 * and would be parsed in one piece. A part is no larger than any other request, so none of that can happen.
 */
import {
  BerthError,
  fileKeys,
  formatBytes,
  LIMITS,
  manifestObject,
  parse,
  parseJson,
  type ManifestObject,
} from '#contracts';
import { reject } from '#domain/cluster';
import type { Call } from '../call.js';
import { Pacer } from '../pacer.js';
import type { Term } from '../term.js';

/** Somebody waits for an `apply`, so it pauses less often than background work. */
export const APPLY_SLICE_MS = 20;

const heldParts = new WeakMap<Term, number>();

function parseAt(index: number, value: unknown): ManifestObject {
  try {
    return parse(manifestObject, value);
  } catch (error) {
    if (!(error instanceof BerthError)) throw error;
    return reject(error.code, error.message.replace(/^/gm, `objects[${index}]: `));
  }
}

async function readParts(call: Call, parts: readonly string[]): Promise<ManifestObject[]> {
  const { actor } = call.caller;
  const objects: ManifestObject[] = [];
  const pacer = new Pacer(call.term.ports.host.clock, APPLY_SLICE_MS);
  let totalBytes = 0;
  for (const [at, digest] of parts.entries()) {
    const json =
      (await call.term.ports.readPart?.(fileKeys.objects(actor, digest))) ??
      reject('unknown-file', `parts[${at}]: ${actor} has stored none with this digest`);
    const values = parseJson(json);
    if (!Array.isArray(values) || values.length === 0)
      reject('invalid', `parts[${at}]: expected a JSON array of objects`);
    if (objects.length + values.length > LIMITS.appliedObjects)
      reject('too-large', `at most ${LIMITS.appliedObjects} objects can be applied at once`);
    totalBytes += Buffer.byteLength(json);
    for (const value of values) {
      await pacer.pauseIfDue();
      const object = parseAt(objects.length, value);
      objects.push(object);
      // A few characters can name a million scattered tasks.
      if (object.kind === 'Job') totalBytes += object.job.spec.indexes?.length ?? 0;
      if (totalBytes > LIMITS.appliedBytes)
        reject('too-large', `at most ${formatBytes(LIMITS.appliedBytes)} can be applied at once`);
    }
  }
  return objects;
}

/** The objects stay in memory until `use` is done, so all callers together may have only so many parts. */
export async function withStoredObjects<T>(
  call: Call,
  parts: readonly string[],
  use: (objects: ManifestObject[]) => Promise<T>,
): Promise<T> {
  const { term } = call;
  const held = (): number => heldParts.get(term) ?? 0;
  if (held() + parts.length > LIMITS.appliedParts)
    reject('busy', 'other large files are being applied; retry soon');
  heldParts.set(term, held() + parts.length);
  try {
    return await use(await readParts(call, parts));
  } finally {
    heldParts.set(term, held() - parts.length);
  }
}
