import { SEQUENCE_DIGITS, type CloudEvent, type EventEnvelope, type LedgerEntry } from '#contracts';
import { eventText } from '#runtime';

const DATA_FIELD = ',"data":';

/** The JSON of the CloudEvent, without its data. */
export function bareCloudEvent(source: string, hash: string, event: EventEnvelope): string {
  const attributes: Omit<CloudEvent, 'data'> = {
    specversion: '1.0',
    id: hash,
    source,
    type: event.type,
    time: event.time,
    datacontenttype: 'application/json',
    sequence: String(event.position).padStart(SEQUENCE_DIGITS, '0'),
    schemaversion: event.version,
    actor: event.actor,
    command: event.cause.command,
    commandkey: event.cause.key,
  };
  return JSON.stringify(attributes);
}

/** Adds the last field of `json`, its data, to `bare`. Quotes within strings are escaped, so the first match is that field. */
export function withData(bare: string, json: string): string {
  const dataAt = json.indexOf(DATA_FIELD);
  return dataAt < 0 ? bare : bare.slice(0, -1) + json.slice(dataAt);
}

/** Rebuilds the stored text without parsing the data. The hash tells whether it is right. Throws on garbage. */
export function fromCloudEvent(json: string): LedgerEntry {
  const dataAt = json.indexOf(DATA_FIELD);
  const event = JSON.parse(dataAt < 0 ? json : `${json.slice(0, dataAt)}}`) as CloudEvent;
  const envelope: EventEnvelope = {
    position: Number(event.sequence),
    type: event.type,
    version: event.schemaversion,
    time: event.time,
    actor: event.actor,
    cause: { command: event.command, key: event.commandkey },
  };
  if (!Number.isSafeInteger(envelope.position)) throw new Error('the message has no sequence');

  return { position: envelope.position, hash: event.id, text: withData(eventText(envelope), json) };
}
