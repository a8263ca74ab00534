import { createReadStream } from 'node:fs';
import { BerthError, formatBytes, LIMITS } from '#contracts';

/** `-` is standard input. `label` names the file in errors. */
export async function readText(path: string, label: string): Promise<string> {
  const parts: Buffer[] = [];
  let sizeBytes = 0;
  try {
    for await (const part of (path === '-'
      ? process.stdin
      : createReadStream(path)) as AsyncIterable<Buffer>) {
      sizeBytes += part.length;
      if (sizeBytes > LIMITS.manifestBytes)
        throw new Error(`is over the limit of ${formatBytes(LIMITS.manifestBytes)}`);
      parts.push(part);
    }
    return new TextDecoder('utf-8', { fatal: true }).decode(Buffer.concat(parts));
  } catch (error) {
    const cause =
      error instanceof TypeError ? 'is not UTF-8 text; save it as UTF-8' : (error as Error).message;
    throw new BerthError('invalid', `${label}: ${cause}`);
  }
}
