import type { IncomingMessage } from 'node:http';
import { text } from 'node:stream/consumers';
import type { Fetch } from '#client';

/** Node's own `fetch` cannot be given a certificate authority, and is slow to load. */
export function nodeFetch(ca?: string): Fetch {
  return async (url, { body, ...options }) => {
    const { request } = url.startsWith('https:') ? await import('node:https') : await import('node:http');
    const response = await new Promise<IncomingMessage>((resolve, reject) => {
      request(url, { ...options, ca }, resolve)
        .on('error', reject)
        .end(body);
    });
    return { status: response.statusCode ?? 0, text: () => text(response) };
  };
}
