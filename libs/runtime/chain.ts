import { hash } from 'node:crypto';
import type { Cursor, EventEnvelope, LedgerEntry } from '#contracts';

export function sha256Hex(text: string): string {
  return hash('sha256', text);
}

/** The entry that follows `previous` and holds `text`. */
export function chain(previous: Cursor, text: string): LedgerEntry {
  return { position: previous.position + 1, hash: sha256Hex(previous.hash + text), text };
}

/** The text that is stored for an event. Its fields have one order, so that a follower can rebuild it from the bus. */
export function eventText(event: EventEnvelope & { data?: object }): string {
  const { position, type, version, time, actor, cause, data } = event;
  return JSON.stringify({
    position,
    type,
    version,
    time,
    actor,
    cause: { command: cause.command, key: cause.key },
    data,
  });
}
