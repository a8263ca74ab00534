import { BerthError, formatBytes, LIMITS, type Input } from '#contracts';
import type { ByteServer } from './follow.js';
import type { CallOptions } from './transport.js';

export type ObjectInput = NonNullable<Input<'apply'>['objects']>[number];

/** It fits a packet even if it does not compress at all. */
const PART_BYTES = LIMITS.packetBodyBytes - 4096;

/** The JSON of the objects, in runs that each fit a part. */
function runsOf(objects: readonly ObjectInput[]): string[][] {
  const encoder = new TextEncoder();
  const runs: string[][] = [];
  let [totalBytes, roomBytes] = [0, 0];
  for (const [index, object] of objects.entries()) {
    const json = JSON.stringify(object);
    const bytes = encoder.encode(json).length + 1;
    if (bytes > PART_BYTES)
      throw new BerthError(
        'too-large',
        `objects[${index}]: takes ${formatBytes(bytes)}, over the limit of ${formatBytes(LIMITS.specBytes)}`,
      );
    if (bytes > roomBytes) {
      runs.push([]);
      roomBytes = PART_BYTES;
    }
    if ((totalBytes += bytes) > LIMITS.appliedBytes || runs.length > LIMITS.appliedParts)
      throw new BerthError(
        'too-large',
        `at most ${formatBytes(LIMITS.appliedBytes)} can be applied at once, which the first ${index} objects fill; use arrays, or "toolchain: false" to leave out each job's PATH`,
      );
    roomBytes -= bytes;
    runs.at(-1)?.push(json);
  }
  return runs;
}

async function gzip(text: string): Promise<Uint8Array> {
  const packed = new Blob([text]).stream().pipeThrough(new CompressionStream('gzip'));
  return new Uint8Array(await new Response(packed).arrayBuffer());
}

/** The input of `apply`. Objects that would not fit one request are first stored in parts. */
export async function applyInputOf(
  server: ByteServer,
  objects: ObjectInput[],
  options: CallOptions,
): Promise<Input<'apply'>> {
  if (objects.length > LIMITS.appliedObjects)
    throw new BerthError('too-large', `at most ${LIMITS.appliedObjects} objects can be applied at once`);
  const runs = runsOf(objects);
  if (runs.length <= 1 && objects.length <= LIMITS.requestObjects) return { objects };
  const parts = [];
  for (const run of runs) {
    const body = await gzip(`[${run.join()}]`);
    parts.push((await server.bytes('objects.put', {}, { ...options, body })).result.digest);
  }
  return { parts };
}
