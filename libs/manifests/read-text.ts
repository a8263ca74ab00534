import { createReadStream } from 'node:fs';
import { BerthError, formatBytes, formatCause, LIMITS } from '#contracts';

const ENCODINGS: Record<string, string> = { fffe: 'utf-16le', feff: 'utf-16be' };

/** By its byte order mark. Excel's "Unicode Text" and Windows PowerShell write UTF-16. */
export function encodingOf(start: Buffer): string {
  return ENCODINGS[start.toString('hex', 0, 2)] ?? 'utf-8';
}

/** `-` is standard input. `label` names the file in errors. */
export async function readText(
  path: string,
  label: string,
  maxBytes: number = LIMITS.manifestBytes,
): Promise<string> {
  const parts: Buffer[] = [];
  let sizeBytes = 0;
  try {
    for await (const part of (path === '-'
      ? process.stdin
      : createReadStream(path)) as AsyncIterable<Buffer>) {
      sizeBytes += part.length;
      if (sizeBytes > maxBytes) throw new Error(`is over the limit of ${formatBytes(maxBytes)}`);
      parts.push(part);
    }
    const bytes = Buffer.concat(parts.splice(0));
    return new TextDecoder(encodingOf(bytes), { fatal: true }).decode(bytes);
  } catch (error) {
    const cause = error instanceof TypeError ? 'is not UTF-8 text; save it as UTF-8' : formatCause(error);
    throw new BerthError('invalid', `${label}: ${cause}`);
  }
}
