import { promisify } from 'node:util';
import { brotliCompress, brotliDecompress, constants } from 'node:zlib';

/** Higher ones take several times as long, and save little more. */
const QUALITY = 4;
/** Each time that its output is full, zlib makes a trip between threads. This holds a snapshot's chunk. */
const OUTPUT_BYTES = 256 * 1024;

/** The work is done off the calling thread. */
export function compressText(text: string): Promise<Buffer> {
  const params = {
    [constants.BROTLI_PARAM_QUALITY]: QUALITY,
    [constants.BROTLI_PARAM_SIZE_HINT]: text.length,
  };
  return promisify(brotliCompress)(text, { params });
}

export async function decompressText(data: Buffer): Promise<string> {
  return (await promisify(brotliDecompress)(data, { chunkSize: OUTPUT_BYTES })).toString();
}
