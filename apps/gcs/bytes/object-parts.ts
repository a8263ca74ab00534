// The parts of a large `apply`, which are stored as they came: compressed.
import { promisify } from 'node:util';
import { gunzip } from 'node:zlib';
import { BerthError, formatBytes, LIMITS } from '#contracts';
import type { FileStore } from '../storage/file-store.js';

export async function unpackPart(packed: Uint8Array): Promise<string> {
  try {
    const bytes = await promisify(gunzip)(packed, { maxOutputLength: LIMITS.requestBytes });
    return new TextDecoder('utf-8', { fatal: true }).decode(bytes);
  } catch {
    const most = formatBytes(LIMITS.requestBytes);
    throw new BerthError('invalid', `the body must be gzip that unpacks to at most ${most} of UTF-8 text`);
  }
}

export async function readPart(files: FileStore, key: string): Promise<string | undefined> {
  const blobs: Uint8Array[] = [];
  for (;;) {
    const blob = await files.read(key, blobs.length);
    if (!blob) return undefined;
    blobs.push(blob.data);
    if (blobs.length * LIMITS.blobBytes >= blob.totalBytes) return unpackPart(Buffer.concat(blobs));
  }
}
