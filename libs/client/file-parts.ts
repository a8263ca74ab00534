import { BerthError, LIMITS } from '#contracts';

const PARTS_IN_FLIGHT = 4;

/** A SHA-256 that has been given nothing yet. */
export interface Hash {
  update(bytes: Uint8Array): unknown;
  digest(): Uint8Array;
}

/** Not imported, so that a browser can still load the client. Web Crypto cannot hash a stream. */
const hashOfNode = (): Hash => process.getBuiltinModule('node:crypto').createHash('sha256');

/** A stored file's bytes, in order. If they do not match the digest, it throws after the last. */
export async function* readParts(
  digest: string,
  read: (part: number) => Promise<{ result: { totalBytes: number }; body: Uint8Array }>,
  hash = hashOfNode(),
): AsyncGenerator<Uint8Array> {
  const asked = [read(0)];
  let nextPart = 1;
  for (let answer; (answer = await asked.shift());) {
    const parts = Math.ceil(answer.result.totalBytes / LIMITS.blobBytes);
    while (nextPart < parts && asked.length < PARTS_IN_FLIGHT) {
      const later = read(nextPart++);
      // It is awaited in its turn, unless an earlier part fails.
      later.catch(() => {});
      asked.push(later);
    }
    hash.update(answer.body);
    yield answer.body;
  }
  const found = Array.from(hash.digest(), (byte) => byte.toString(16).padStart(2, '0')).join('');
  if (found !== digest) throw new BerthError('bad-reply', 'what arrived does not match its digest');
}
