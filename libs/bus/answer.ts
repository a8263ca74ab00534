import type { Msg } from 'nats';
import {
  BerthError,
  decodePacket,
  encodePacket,
  formatBytes,
  LIMITS,
  refusal,
  SUBJECTS,
  type ByteAnswer,
  type ByteName,
  type ByteRequest,
} from '#contracts';
import type { Cancel } from '#runtime';
import { isInternal } from './ask.js';
import type { Bus } from './bus.js';
import { decode, encode, roomBytes, type Payload } from './payload.js';

/** A client's inbox, or what the server puts in its place between accounts. */
const REPLY_SUBJECT = /^(_INBOX|_R_)\./;

function serve(
  bus: Bus,
  subject: string,
  answer: (message: Msg) => Promise<Payload | undefined>,
  queue?: string,
): Cancel {
  const receive = async (message: Msg): Promise<void> => {
    // The sender chooses the reply subject, and we may publish where it may not.
    if (message.reply && !REPLY_SUBJECT.test(message.reply)) return;
    const payload = await answer(message);
    if (payload && message.reply && bus.connected)
      bus.connection.publish(message.reply, payload.data, { headers: payload.headers });
  };
  const warn = (err: unknown): void => bus.host.log.warn({ err, subject }, 'could not answer');
  return bus.subscribe(subject, (message) => void receive(message).catch(warn), queue);
}

/** Answers in plain JSON, or not at all if `handle` gives nothing. What it throws is sent as a refusal. */
export function serveRequests(
  bus: Bus,
  subject: string,
  handle: (body: unknown, subject: string) => Promise<unknown>,
  queue?: string,
): Cancel {
  const answer = async (message: Msg): Promise<Payload | undefined> => {
    const internal = isInternal(message.subject);
    try {
      if (!internal && message.data.length > LIMITS.requestBytes)
        throw new BerthError('too-large', `a request may hold at most ${formatBytes(LIMITS.requestBytes)}`);
      const result = await handle(decode(message, internal), message.subject);
      const mayCompress = internal || message.headers?.get('Accept-Encoding') === 'gzip';
      return result === undefined ? undefined : encode(result, roomBytes(bus.connection), mayCompress);
    } catch (error) {
      return encode(refusal(error), Infinity, false);
    }
  };
  return serve(bus, subject, answer, queue);
}

/** The other end of `NatsGcsLink.bytes`. */
export function serveBytes(
  bus: Bus,
  handle: (name: string, request: ByteRequest, body: Uint8Array) => Promise<ByteAnswer<ByteName>>,
): Cancel {
  return serve(bus, `${SUBJECTS.bytes}.>`, async ({ subject, data }) => {
    try {
      const { json, body } = decodePacket(data);
      const answer = await handle(subject.slice(SUBJECTS.bytes.length + 1), json as ByteRequest, body);
      return { data: encodePacket({ ok: true, result: answer.result }, answer.body) };
    } catch (error) {
      return { data: encodePacket(refusal(error)) };
    }
  });
}
