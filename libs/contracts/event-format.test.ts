import { describe, expect, it } from 'vitest';
import { EventFormat, parseEvent, UnreadableEvent, type StoredEvent } from './event-format.js';

const format = new EventFormat<StoredEvent>(
  { 'lamp.lit': {}, 'lamp.dimmed': {} },
  {
    'lamp.dimmed': [({ percent }) => ({ share: percent / 100 }), (data) => ({ ...data, by: 'nobody' })],
  },
);

const eventOf = (type: string, version: unknown, data: unknown = {}) => ({
  position: 7,
  type,
  version,
  time: '2026-01-01T00:00:00.000Z',
  actor: 'ci',
  cause: { command: 'test' },
  data,
});
const entryOf = (event: unknown) => ({ position: 7, text: JSON.stringify(event) });

describe('an event format', () => {
  it('writes each type in the version after its last upcast', () => {
    expect([format.versionOf('lamp.lit'), format.versionOf('lamp.dimmed')]).toEqual([1, 3]);
  });

  it.each([
    [1, { percent: 50 }, { share: 0.5, by: 'nobody' }],
    [2, { share: 0.5 }, { share: 0.5, by: 'nobody' }],
    [3, { share: 0.5, by: 'ann' }, { share: 0.5, by: 'ann' }],
  ])('reads version %i as the current one', (version, stored, current) => {
    const entry = entryOf(eventOf('lamp.dimmed', version, stored));
    expect(format.decode(entry)).toEqual(eventOf('lamp.dimmed', 3, current));
    expect(format.decodeIfKnown(entry)).toEqual(eventOf('lamp.dimmed', 3, current));
  });

  it('keeps a field that it does not know', () => {
    const event = eventOf('lamp.lit', 1, { colour: 'red' });
    expect(format.decode(entryOf(event))).toEqual(event);
  });

  it.each([
    ['lamp.dimmed', 4, 'reads it up to version 3'],
    ['lamp.dimmed', 0, 'reads it up to version 3'],
    ['lamp.lit', 99, 'reads it up to version 1'],
    ['lamp.broken', 1, 'does not know that type'],
    ['constructor', 1, 'does not know that type'],
  ])('refuses to decode %s version %i, but can pass it on', (type, version, limit) => {
    const event = eventOf(type, version);
    expect(() => format.decode(entryOf(event))).toThrow(
      `position 7: the event is ${type} version ${version}, and this release ${limit}; upgrade Berth`,
    );
    expect(format.decodeIfKnown(entryOf(event))).toEqual(event);
  });

  it.each([
    '',
    '{"position":',
    'null',
    '"word"',
    '[]',
    JSON.stringify(eventOf('lamp.lit', '1')),
    JSON.stringify(eventOf('lamp.lit', 1.5)),
    JSON.stringify(eventOf('lamp.lit', 1, null)),
  ])('takes %j for no event at all', (text) => {
    expect(() => parseEvent({ position: 7, text })).toThrow(UnreadableEvent);
    expect(() => format.decodeIfKnown({ position: 7, text })).toThrow(
      /^position 7: .* not an event.*upgrade/,
    );
  });
});
