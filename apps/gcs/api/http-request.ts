import type { IncomingMessage } from 'node:http';
import { BerthError, formatBytes } from '#contracts';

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
