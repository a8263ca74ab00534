import { gunzipSync, gzipSync } from 'node:zlib';
import { headers, type Msg, type MsgHdrs, type NatsConnection } from 'nats';
import { BerthError, formatBytes, parseJson } from '#contracts';

const MAX_INFLATED_BYTES = 32 * 2 ** 20;
const HEADER_ROOM_BYTES = 512;
const utf8 = new TextDecoder('utf-8', { fatal: true });

export interface Payload {
  data: Uint8Array;
  headers?: MsgHdrs;
}

/** The largest body that the server takes beside our headers. */
export function roomBytes(connection: NatsConnection): number {
  return (connection.info?.max_payload ?? 2 ** 20) - HEADER_ROOM_BYTES;
}

/** Plain JSON. It is compressed only when it would not fit otherwise, since that costs more than sending. */
export function encode(body: unknown, maxBytes: number, mayCompress: boolean): Payload {
  const data = Buffer.from(JSON.stringify(body));
  if (data.length <= maxBytes) return { data };
  const packed = mayCompress && data.length <= MAX_INFLATED_BYTES ? gzipSync(data, { level: 1 }) : data;
  if (packed.length > maxBytes)
    throw new BerthError(
      'too-large',
      `a message of ${formatBytes(data.length)} is over the ${formatBytes(maxBytes)} that NATS carries`,
    );
  const marks = headers();
  marks.set('Content-Encoding', 'gzip');
  return { data: packed, headers: marks };
}

export function decode(message: Msg, mayInflate: boolean): unknown {
  return readJson(
    mayInflate && message.headers?.get('Content-Encoding') ? inflate(message.data) : message.data,
  );
}

/** No bytes at all read as `{}`. */
export function readJson(data: Uint8Array): unknown {
  let text: string;
  try {
    text = utf8.decode(data);
  } catch {
    throw new BerthError('invalid', 'malformed JSON: the text is not UTF-8');
  }
  return text ? parseJson(text) : {};
}

function inflate(data: Uint8Array): Uint8Array {
  try {
    return gunzipSync(data, { maxOutputLength: MAX_INFLATED_BYTES });
  } catch (error) {
    throw new BerthError('invalid', `malformed gzip: ${(error as Error).message}`);
  }
}
