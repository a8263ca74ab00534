import { ErrorCode, headers, type Msg, type NatsError } from 'nats';
import { BerthError, SUBJECTS } from '#contracts';
import type { Bus } from './bus.js';
import { decode, encode, roomBytes, type Payload } from './payload.js';

export function isInternal(subject: string): boolean {
  return subject.startsWith(`${SUBJECTS.internal}.`);
}

/** One request and its JSON answer. Throws a BerthError: `unavailable` when none came. */
export async function ask(bus: Bus, subject: string, body: unknown, timeoutMs: number): Promise<unknown> {
  const { connection } = bus;
  const payload = encode(body, roomBytes(connection), isInternal(subject));
  if (!isInternal(subject)) {
    payload.headers = headers();
    payload.headers.set('Accept-Encoding', 'gzip');
  }
  return decode(await request(bus, subject, payload, timeoutMs), true);
}

export async function request(bus: Bus, subject: string, payload: Payload, timeoutMs: number): Promise<Msg> {
  return bus.connection
    .request(subject, payload.data, { timeout: timeoutMs, headers: payload.headers })
    .catch((error: NatsError) => {
      const cause = error.code === ErrorCode.NoResponders ? 'nobody is serving it' : error.message;
      throw new BerthError('unavailable', `no answer to ${subject}: ${cause}`);
    });
}
