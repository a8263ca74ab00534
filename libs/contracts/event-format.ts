import { BerthError } from './errors.js';
import { eventData, type EventEnvelope, type LedgerEvent } from './events.js';
import type { LedgerEntry } from './ledger.js';
import { scalingEventData, type ScalingEvent } from './scaling.js';

/** An event as it was written, perhaps by an earlier or a later release. Enough to pass it on, but not to fold it. */
export type StoredEvent = EventEnvelope & { data: object };

type StoredText = Pick<LedgerEntry, 'position' | 'text'>;

/** Turns the data of one version into that of the next. It must not change what it is given. */
export type Upcast = (data: object) => object;

/** Trying again cannot help: a reader that meets this says so once, and then waits or exits. */
export class UnreadableEvent extends BerthError {
  constructor(
    readonly position: number,
    readonly problem: string,
  ) {
    super('unreadable-event', `position ${position}: ${problem}`);
  }
}

/**
 * Checks only the envelope. The data was checked against its schema when it was written, the hash vouches for it
 * since, and parsing it by the schema again would slow every restart and replay.
 */
export function isStoredEvent(value: unknown): value is StoredEvent {
  const { position, type, version, time, cause, data } = (value ?? {}) as Record<string, unknown>;
  return (
    typeof position === 'number' &&
    typeof type === 'string' &&
    Number.isInteger(version) &&
    typeof time === 'string' &&
    isObject(cause) &&
    isObject(data)
  );
}

function isObject(value: unknown): boolean {
  return typeof value === 'object' && value !== null;
}

/** For a reader that needs only the envelope. Throws UnreadableEvent. */
export function parseEvent({ position, text }: StoredText): StoredEvent {
  let value: unknown;
  try {
    value = JSON.parse(text);
  } catch {
    value = undefined;
  }
  if (isStoredEvent(value)) return value;
  throw new UnreadableEvent(
    position,
    'the text is not an event with a type and a version; upgrade Berth if a later release wrote it, or else restore a backup',
  );
}

/** The job, node, group and instance that an event is about, as far as it has them. */
export function entitiesOf({ data }: StoredEvent): (string | undefined)[] {
  const { job, node, group, instance, spec } = data as Partial<
    Record<'job' | 'node' | 'group' | 'instance', string>
  > & { spec?: { group?: string } };
  return [job, node, group, instance, spec?.group];
}

/** The types of event in one store, and how to read every version of each. Check an entry's hash first. */
export class EventFormat<Event extends StoredEvent> {
  private readonly upcasts = new Map<string, readonly Upcast[]>();

  /** A type's first upcast leads from version 1 to 2, and so on. One that has none is at version 1. */
  constructor(schemas: Record<Event['type'], unknown>, upcasts: Partial<Record<Event['type'], Upcast[]>>) {
    for (const type of Object.keys(schemas) as Event['type'][]) this.upcasts.set(type, upcasts[type] ?? []);
  }

  /** The version that this release writes. */
  versionOf(type: Event['type']): number {
    return (this.upcasts.get(type)?.length ?? 0) + 1;
  }

  /** The event in its type's current version. Throws UnreadableEvent. */
  decode(entry: StoredText): Event {
    return this.upcast(parseEvent(entry));
  }

  /** For a reader that only shows events or passes them on: one of a later release comes as it was stored. */
  decodeIfKnown(entry: StoredText): Event | StoredEvent {
    const event = parseEvent(entry);
    return this.knows(event) ? this.upcast(event) : event;
  }

  /** As `decode`, for an event that is already parsed. */
  upcast(event: StoredEvent): Event {
    const upcasts = this.upcasts.get(event.type);
    if (upcasts && event.version === upcasts.length + 1) return event as Event;
    if (!upcasts || !this.knows(event)) throw this.unknown(event);
    const data = upcasts.slice(event.version - 1).reduce((older, upcast) => upcast(older), event.data);
    return { ...event, version: upcasts.length + 1, data } as Event;
  }

  private knows({ type, version }: StoredEvent): boolean {
    return this.upcasts.has(type) && version >= 1 && version <= this.versionOf(type);
  }

  private unknown({ position, type, version }: StoredEvent): UnreadableEvent {
    const limit = this.upcasts.has(type)
      ? `reads it up to version ${this.versionOf(type)}`
      : 'does not know that type';
    return new UnreadableEvent(
      position,
      `the event is ${type} version ${version}, and this release ${limit}; upgrade Berth`,
    );
  }
}

// To raise a type's version, append an upcast to its list here: `{ 'job.submitted': [addPriority] }`.
// CONTRIBUTING.md says when a change needs one.
export const ledgerFormat = new EventFormat<LedgerEvent>(eventData, {});
export const scalingFormat = new EventFormat<ScalingEvent>(scalingEventData, {});
