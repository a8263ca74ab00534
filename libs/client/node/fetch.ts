import type { IncomingMessage } from 'node:http';
import type { Fetch } from '../transport.js';
import { notePassing } from './flood.js';

/** Node's own `fetch` cannot be given a certificate authority, and is slow to load. */
export function nodeFetch(ca?: string | Buffer): Fetch {
  return async (url, { body, ...options }) => {
    const { request } = url.startsWith('https:') ? await import('node:https') : await import('node:http');
    const response = await new Promise<IncomingMessage>((resolve, reject) => {
      request(url, { ...options, ca }, resolve)
        .on('error', reject)
        .end(body);
    });
    const read = async (): Promise<Buffer<ArrayBuffer>> => Buffer.concat(await response.toArray());
    return {
      status: response.statusCode ?? 0,
      text: async () => (await read()).toString(),
      async arrayBuffer() {
        const bytes = await read();
        notePassing(body.length + bytes.length);
        // A small buffer is a slice of a shared one.
        return bytes.length === bytes.buffer.byteLength ? bytes.buffer : new Uint8Array(bytes).buffer;
      },
    };
  };
}
