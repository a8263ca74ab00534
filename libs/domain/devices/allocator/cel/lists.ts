import { Optional } from '@marcbachmann/cel-js';
import { ascending } from '../../device.js';
import { charge } from './cost.js';
import { contains, equal, keyOf, primitive } from './values.js';

type List = readonly unknown[];

function compare(a: unknown, b: unknown): number {
  charge(1);
  const [x, y] = [primitive(a), primitive(b)];
  const typeOf = (it: unknown): string => (typeof it === 'bigint' ? 'number' : typeof it);
  if (typeOf(x) !== typeOf(y) || typeof x === 'object') throw new Error('the values have no order');
  return ascending(x as number, y as number);
}

function extreme(list: List, sign: number): unknown {
  if (list.length === 0) throw new Error('an empty list has no least or greatest value');
  return list.reduce((best, it) => (sign * compare(it, best) > 0 ? it : best));
}

function sum(list: List): bigint | number {
  if (list.length > 0 && list.every((it) => typeof it === 'number')) return list.reduce((a, b) => a + b);
  if (!list.every((it) => typeof it === 'bigint')) throw new Error('sum() needs integers or doubles');
  const total = list.reduce((a, b) => a + b, 0n);
  if (BigInt.asIntN(64, total) !== total) throw new Error('integer overflow');
  return total;
}

function slice(list: List, start: bigint, end: bigint): List {
  if (start < 0 || start > end || end > list.length) throw new Error(`cannot slice(${start}, ${end})`);
  return list.slice(Number(start), Number(end));
}

function range(length: bigint): bigint[] {
  charge(Math.max(0, Number(length)));
  return Array.from({ length: Number(length) }, (_, at) => BigInt(at));
}

function sortedBy(list: List, keys: List): List {
  return [...list.keys()].sort((a, b) => compare(keys[a], keys[b])).map((at) => list[at]);
}

function distinct(list: List): List {
  charge(list.length ** 2 / 10);
  return list.filter((item, at) => list.findIndex(equalTo(item)) === at);
}

/** The library keeps a map literal in an object, which turns its keys into text. */
function mapOf(keys: List, values: List): Map<unknown, unknown> {
  return new Map(keys.map((key, at) => [keyOf(key), values[at]]));
}

const equalTo = (item: unknown) => (it: unknown) => equal(it, item);
const covers = (list: List, items: List): boolean => items.every((it) => contains(list, it));

function isZero(value: unknown): boolean {
  if (value instanceof Map) return value.size === 0;
  return Array.isArray(value) ? value.length === 0 : !primitive(value);
}

export const LIST_FUNCTIONS = {
  'list<A>.min(): A': (list: List) => extreme(list, -1),
  'list<A>.max(): A': (list: List) => extreme(list, 1),
  'list<A>.sum(): A': sum,
  'list.isSorted(): bool': (list: List) => list.every((it, at) => at === 0 || compare(list[at - 1], it) <= 0),
  'list<A>.indexOf(A): int': (list: List, item: unknown) => BigInt(list.findIndex(equalTo(item))),
  'list<A>.lastIndexOf(A): int': (list: List, item: unknown) => BigInt(list.findLastIndex(equalTo(item))),
  'list<A>.slice(int, int): list<A>': slice,
  'list<A>.reverse(): list<A>': (list: List) => list.toReversed(),
  'list<A>.distinct(): list<A>': distinct,
  'list<A>.sort(): list<A>': (list: List) => sortedBy(list, list),
  'list<A>.sortBy__(list): list<A>': sortedBy,
  'list.flatten(): list': (list: List) => list.flat(),
  'list.flatten(int): list': (list: List, depth: bigint) => list.flat(Number(depth)),
  'list<A>.first(): optional<A>': (list: List) => Optional.of(list[0]),
  'list<A>.last(): optional<A>': (list: List) => Optional.of(list.at(-1)),
  'lists__range(int): list<int>': range,
  'sets__contains(list, list): bool': covers,
  'sets__equivalent(list, list): bool': (a: List, b: List) => covers(a, b) && covers(b, a),
  'sets__intersects(list, list): bool': (a: List, b: List) => b.some((it) => contains(a, it)),
  'optional__ofNonZeroValue(A): optional<A>': (it: unknown) => Optional.of(isZero(it) ? undefined : it),
  'map__(list<K>, list<V>): map<K, V>': mapOf,
};
