import { createHash } from 'node:crypto';
import { constants } from 'node:zlib';
import { inPieces, spellPath, writeArchive, type ArchiveEntry } from '#client/node';
import { formatBytes, LIMITS, type ByteCall, type Results, type WorkerByteName } from '#contracts';
import { allSettled, fitsBatch, inMemory, isSmall, type FileEntry } from './small-files.js';

const PARTS_IN_FLIGHT = 4;

/** The first goes alone, and so opens the folder for the others. */
async function readBatch([first, ...others]: FileEntry[]): Promise<FileEntry[]> {
  return first ? [await inMemory(first), ...(await allSettled(others.map(inMemory)))] : [];
}

async function* readAhead(changes: ArchiveEntry[]): AsyncGenerator<ArchiveEntry> {
  const batch: FileEntry[] = [];
  for (const entry of changes) {
    if (!fitsBatch(batch, entry)) yield* await readBatch(batch.splice(0));
    if (entry.kind === 'file' && isSmall(entry)) batch.push(entry);
    else yield entry;
  }
  yield* await readBatch(batch);
}

/** Of the names at the top of the folder, where a virtual environment or a cache shows as one. */
function largestOf(changes: ArchiveEntry[]): string {
  const sizes = new Map<string, number>();
  for (const entry of changes) {
    const [top = ''] = entry.path.split('/');
    if (entry.kind === 'file') sizes.set(top, (sizes.get(top) ?? 0) + entry.sizeBytes);
  }
  const [name, sizeBytes] = [...sizes].reduce((largest, each) => (each[1] > largest[1] ? each : largest));
  return `${spellPath(name)}, with ${formatBytes(sizeBytes)}`;
}

/** Stores changes as an attempt's results. Throws, with the cause, if the cluster does not take them. */
export async function uploadResults(
  bytes: ByteCall<WorkerByteName>,
  attempt: string,
  changes: ArchiveEntry[],
  signal: AbortSignal,
): Promise<NonNullable<Results['stored']>> {
  const files = changes.filter(({ kind }) => kind === 'file' || kind === 'link').length;
  const sizeBytes = changes.reduce((sum, entry) => sum + (entry.kind === 'file' ? entry.sizeBytes : 0), 0);
  const { maxBytes } = (await bytes('results.limit', { attempt }, { signal })).result;
  if (sizeBytes > maxBytes) {
    const sizes = `${formatBytes(sizeBytes)}, over the cluster's limit of ${formatBytes(maxBytes)}`;
    throw new Error(`they are ${sizes}; the largest is ${largestOf(changes)}`);
  }

  const hash = createHash('sha256');
  const inFlight: Promise<unknown>[] = [];
  let [part, totalBytes] = [0, 0];
  // Weights and other dense data gain nothing from a slower level.
  for await (const body of inPieces(
    writeArchive(readAhead(changes), constants.Z_BEST_SPEED),
    LIMITS.blobBytes,
  )) {
    hash.update(body);
    totalBytes += body.length;
    const put = bytes('results.put', { attempt, part: part++ }, { body, signal });
    // It is awaited in its turn, unless an earlier part fails.
    put.catch(() => {});
    if (inFlight.push(put) === PARTS_IN_FLIGHT) await inFlight.shift();
  }
  await Promise.all(inFlight);
  const digest = hash.digest('hex');
  await bytes('results.commit', { attempt, digest, totalBytes }, { signal });
  return { digest, files, bytes: sizeBytes };
}
