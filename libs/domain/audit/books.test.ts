import { LRUCache } from 'lru-cache';
import { expect, it } from 'vitest';
import { decodeBooks, encodeBooks } from './books.js';

function restored(owner) {
  const copy = {};
  decodeBooks(JSON.parse(JSON.stringify(encodeBooks([owner], []))), [copy], []);
  return copy;
}

it('keeps what JSON would lose, and which objects are the same', () => {
  const [shared, hidden] = [{ absent: undefined, endless: Infinity }, {}];
  const recent = new LRUCache({ max: 2 }).set('old', '1').set('new', '2');
  const copy = restored({
    seen: new WeakSet([hidden]),
    notes: new WeakMap([[shared, hidden]]),
    byName: new Map([['a', [shared]]]),
    custom: JSON.parse('{"__proto__": 1}'),
    bytes: Uint8Array.of(1, 1, 0, 2),
    shared,
    recent,
  });
  expect(copy.shared).toStrictEqual(shared);
  expect(copy.byName.get('a')[0]).toBe(copy.shared);
  expect(copy.seen.has(copy.notes.get(copy.shared))).toBe(true);
  expect([Object.keys(copy.custom), [...copy.bytes]]).toEqual([['__proto__'], [1, 1, 0, 2]]);
  expect([...copy.recent.set('newest', '3').keys()]).toEqual(['newest', 'new']);
});

it.each([[new Date()], [() => 1], [1n]])('refuses to drop %s', (value) => {
  expect(() => encodeBooks([{ value }], [])).toThrow('see CLASSES');
});
