import { headers, type PubAck } from 'nats';
import { CLOUD_EVENT_CONTENT_TYPE, parseEvent, type LedgerEntry, type StoredEvent } from '#contracts';
import type { Bus } from './bus.js';
import { bareCloudEvent, withData } from './cloud-events.js';
import { roomBytes } from './payload.js';
import { JETSTREAM_TIMEOUT_MS } from './streams.js';

const WRONG_LAST_SEQUENCE = 10071;

/** The stream says that it does not end at this sequence. */
export class WrongTail extends Error {
  constructor(
    message: string,
    readonly sequence: number,
  ) {
    super(message);
  }
}

export interface Publication {
  kind: 'events' | 'scaling';
  /** The CloudEvents `source`. */
  source: string;
  subjectOf(event: StoredEvent): string;
}

/** Where a stream ends. */
export interface Tail {
  /** Of the last event that need not be published. */
  position: number;
  /** The stream's own number for its last message. */
  sequence: number;
  /** That message's id, if this writer sent it. A server that restarts may forget it. */
  messageId?: string;
}

/**
 * Appends entries to a stream that still ends at `tail`, or else throws.
 *
 * Each message names the one that must come before it. So a stale writer cannot slip one in, a lost
 * message fails all that follow, and one acknowledgement, of the last, vouches for the whole run.
 */
export async function appendToStream(
  bus: Bus,
  publication: Publication,
  tail: Tail,
  entries: LedgerEntry[],
): Promise<Tail> {
  const { connection } = bus;
  let { position, sequence, messageId } = tail;
  for (const entry of entries) {
    // Only the answer to this one tells a wrong tail from a lost message.
    const isFirst = !messageId;
    const marks = headers();
    marks.set('Content-Type', CLOUD_EVENT_CONTENT_TYPE);
    if (messageId) marks.set('Nats-Expected-Last-Msg-Id', messageId);
    else marks.set('Nats-Expected-Last-Sequence', String(sequence));
    position = entry.position;
    sequence++;
    messageId = `${sequence}-${entry.hash.slice(0, 16)}`;
    marks.set('Nats-Msg-Id', messageId);

    // As it is stored, whatever its type and version: a subscriber checks its hash.
    const event = parseEvent(entry);
    const subject = publication.subjectOf(event);
    const bare = bareCloudEvent(publication.source, entry.hash, event);
    let data = Buffer.from(withData(bare, entry.text));
    if (data.length > roomBytes(connection)) data = Buffer.from(bare);

    if (!isFirst && entry !== entries.at(-1)) connection.publish(subject, data, { headers: marks });
    else {
      const answer = await connection.request(subject, data, {
        headers: marks,
        timeout: JETSTREAM_TIMEOUT_MS,
      });
      const ack = answer.json<PubAck & { error?: { err_code: number; description: string } }>();
      if (!ack.error && ack.seq === sequence) continue;
      const message = `the stream refused event ${position}: ${ack.error?.description ?? 'out of place'}`;
      throw ack.error?.err_code === WRONG_LAST_SEQUENCE
        ? new WrongTail(message, tail.sequence)
        : new Error(message);
    }
  }
  return { position, sequence, messageId };
}
