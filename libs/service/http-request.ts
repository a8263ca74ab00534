import type { IncomingMessage } from 'node:http';
import { BerthError, formatBytes, LIMITS } from '#contracts';

/** Long enough to upload a shipped folder over a slow line. */
export const RECEIVE_TIMEOUT_MS = 10 * 60_000;
const MAX_ARRIVING_BYTES = 64 * 2 ** 20;
/** Never turned away for the sake of larger ones. */
const SMALL_BYTES = 16 * 1024;

export function refusalHeaders({
  code,
  retryable,
}: Pick<BerthError, 'code' | 'retryable'>): Record<string, string> {
  return {
    ...(code === 'unauthenticated' && { 'WWW-Authenticate': 'Bearer' }),
    ...(retryable && { 'Retry-After': '1' }),
  };
}

/** Only this header counts. A browser adds cookies by itself, and would do so for any site. */
export function bearerToken(request: IncomingMessage): string {
  const token = /^Bearer +(\S+)$/i.exec(request.headers.authorization ?? '')?.[1];
  if (token) return token;
  throw new BerthError(
    'unauthenticated',
    'a token is required, as the header "Authorization: Bearer <token>"',
  );
}

/** The body as it arrives. Past the limit it throws, and the rest is discarded so that the answer gets through. */
export async function* bodyOf(
  request: IncomingMessage,
  what: string,
  maxBytes: number,
): AsyncGenerator<Buffer> {
  const tooLarge = (): BerthError =>
    new BerthError('too-large', `${what} may hold at most ${formatBytes(maxBytes)}`);
  if (Number(request.headers['content-length']) > maxBytes) throw tooLarge();
  let bytes = 0;
  try {
    for await (const piece of request.iterator({ destroyOnReturn: false }) as AsyncIterable<Buffer>) {
      if ((bytes += piece.length) > maxBytes) break;
      yield piece;
    }
  } catch {
    throw new BerthError('invalid', `${what} was cut short`);
  } finally {
    request.resume();
  }
  if (bytes > maxBytes) throw tooLarge();
}

/** Bodies may be held before their token is checked, so all of them together are bounded too. */
export class BodyReader {
  private arrivingBytes = 0;

  async read(request: IncomingMessage): Promise<Buffer> {
    const pieces: Buffer[] = [];
    let bytes = 0;
    try {
      for await (const piece of bodyOf(request, 'a request', LIMITS.requestBytes)) {
        pieces.push(piece);
        bytes += piece.length;
        this.arrivingBytes += piece.length;
        if (bytes > SMALL_BYTES && this.arrivingBytes > MAX_ARRIVING_BYTES)
          throw new BerthError('busy', 'too many large requests are arriving; retry soon');
      }
      return Buffer.concat(pieces);
    } finally {
      this.arrivingBytes -= bytes;
    }
  }
}
