// Turns the auditor's books into JSON and back, whatever the checks keep in them.
//
// The books are a graph: checks share objects, and look them up by identity. So each object gets a number and one
// record, and a reference is that number in a list. A check needs no code for this as long as its fields hold plain
// data, the containers below, or instances of `CLASSES`. Anything else throws, so that nothing is dropped unseen.
import { LRUCache } from 'lru-cache';
import { AuditedAccount } from './accounts.js';
import { DeviceInventory, LiveGrants } from './devices.js';
import { AuditedNode, ResourceUse, Tenants } from './nodes.js';
import { TaskStates } from './task-states.js';

/** Those that checks keep instances of. They are restored without a call of their constructor. */
const CLASSES = {
  AuditedAccount,
  AuditedNode,
  DeviceInventory,
  LiveGrants,
  ResourceUse,
  TaskStates,
  Tenants,
};

/** What JSON lacks is an object: `{}` for undefined, and `{number}` for an infinity or NaN. */
type Value = string | number | boolean | null | [number] | { number?: string };
export type Books = [kind: string, ...values: Value[]][];

/** How one kind of object is taken apart into values, and put together from them. */
interface Kind<T extends object = object> {
  prototype: object;
  /** `known` has the objects that were met so far. */
  valuesOf(object: T, known: Iterable<object>): unknown[];
  /** References are not resolved yet. */
  create(values: Value[]): T;
  fill(object: T, values: unknown[]): void;
}

const kind = <T extends object>(described: Kind<T>): Kind => described;

function eachPair<Key>(values: unknown[], visit: (key: Key, value: unknown) => unknown): void {
  for (let at = 0; at < values.length; at += 2) visit(values[at] as Key, values[at + 1]);
}

function withFields(prototype: object): Kind {
  return {
    prototype,
    valuesOf: (object) => Object.entries(object).flat(),
    create: () => Object.create(prototype) as object,
    // An assignment would treat a user's key "__proto__" as something else.
    fill: (object, values) =>
      eachPair<string>(values, (key, value) =>
        Object.defineProperty(object, key, { value, writable: true, enumerable: true, configurable: true }),
      ),
  };
}

/** Each value, and how often it is repeated. */
function runsOf(bytes: Uint8Array): number[] {
  const runs: number[] = [];
  for (let [start, end] = [0, 1]; start < bytes.length; start = end++) {
    while (end < bytes.length && bytes[end] === bytes[start]) end++;
    runs.push(bytes[start] ?? 0, end - start);
  }
  return runs;
}

const KINDS: Record<string, Kind> = {
  Object: withFields(Object.prototype),
  ...Object.fromEntries(
    Object.entries(CLASSES).map(([name, { prototype }]) => [name, withFields(prototype)]),
  ),
  Array: kind<unknown[]>({
    prototype: Array.prototype,
    valuesOf: (array) => [...array],
    create: () => [],
    fill: (array, values) => values.forEach((value) => array.push(value)),
  }),
  Set: kind<Set<unknown>>({
    prototype: Set.prototype,
    valuesOf: (set) => [...set],
    create: () => new Set(),
    fill: (set, values) => values.forEach((value) => set.add(value)),
  }),
  Map: kind<Map<unknown, unknown>>({
    prototype: Map.prototype,
    valuesOf: (map) => [...map].flat(),
    create: () => new Map(),
    fill: (map, values) => eachPair(values, (key, value) => map.set(key, value)),
  }),
  WeakSet: kind<WeakSet<object>>({
    prototype: WeakSet.prototype,
    valuesOf: (set, known) => [...known].filter((key) => set.has(key)),
    create: () => new WeakSet(),
    fill: (set, values) => values.forEach((value) => set.add(value as object)),
  }),
  WeakMap: kind<WeakMap<object, unknown>>({
    prototype: WeakMap.prototype,
    valuesOf: (map, known) => [...known].filter((key) => map.has(key)).flatMap((key) => [key, map.get(key)]),
    create: () => new WeakMap(),
    fill: (map, values) => eachPair<object>(values, (key, value) => map.set(key, value)),
  }),
  Uint8Array: kind<Uint8Array>({
    prototype: Uint8Array.prototype,
    valuesOf: (bytes) => [bytes.length, ...runsOf(bytes)],
    create: ([length]) => new Uint8Array(length as number),
    fill(bytes, [, ...runs]) {
      let at = 0;
      eachPair<number>(runs, (byte, count) => bytes.fill(byte, at, (at += count as number)));
    },
  }),
  LRUCache: kind<LRUCache<string, string>>({
    prototype: LRUCache.prototype,
    valuesOf: (cache) => [cache.max, ...[...cache.rentries()].flat()],
    create: ([max]) => new LRUCache({ max: max as number }),
    fill: (cache, [, ...entries]) =>
      eachPair<string>(entries, (key, value) => cache.set(key, value as string)),
  }),
};

const NAMES = new Map(Object.entries(KINDS).map(([name, { prototype }]) => [prototype, name]));
const OWNER = withFields(Object.prototype);

function unsavable(what: string): never {
  throw new Error(`the auditor's books cannot hold ${what}; see CLASSES in libs/domain/audit/books.ts`);
}

/**
 * `owners` are the objects that every auditor has from the start, such as its checks, and `given` is what they refer
 * to that is no part of the books, such as a callback.
 */
export function encodeBooks(owners: object[], given: object[]): Books {
  const numbers = new Map([...owners, ...given].map((object, number) => [object, number]));
  const encode = (value: unknown): Value => {
    if (value === undefined) return {};
    if (typeof value === 'number') return Number.isFinite(value) ? value : { number: String(value) };
    if (value === null || typeof value === 'string' || typeof value === 'boolean') return value;
    if (typeof value !== 'object' && typeof value !== 'function') return unsavable(`a ${typeof value}`);
    if (!numbers.has(value)) numbers.set(value, numbers.size);
    return [numbers.get(value) ?? 0];
  };
  const recordOf = (object: object, number: number): Books[number] => {
    if (number < owners.length) return ['owner', ...OWNER.valuesOf(object, []).map(encode)];
    if (number < owners.length + given.length) return ['given'];
    const name =
      NAMES.get(Object.getPrototypeOf(object) as object) ?? unsavable(`a ${object.constructor?.name}`);
    return [name, ...(KINDS[name] as Kind).valuesOf(object, numbers.keys()).map(encode)];
  };
  const books: Books = [];
  // A weak container shows only the keys that it is asked for, and its values may bring further ones.
  for (let known = 0; known < numbers.size;) {
    known = numbers.size;
    for (const [object, number] of numbers)
      if (!books[number] || object instanceof WeakMap || object instanceof WeakSet)
        books[number] = recordOf(object, number);
  }
  return books;
}

/** Fills the owners of a new auditor. */
export function decodeBooks(books: Books, owners: object[], given: object[]): void {
  const fixed = [...owners, ...given];
  const objects = books.map(
    ([name, ...values], number) => fixed[number] ?? (KINDS[name] as Kind).create(values),
  );
  const decode = (value: Value): unknown => {
    if (Array.isArray(value)) return objects[value[0]];
    if (value === null || typeof value !== 'object') return value;
    return value.number && Number(value.number);
  };
  for (const [number, [name, ...values]] of books.entries())
    (name === 'owner' ? OWNER : KINDS[name])?.fill(objects[number] as object, values.map(decode));
}
