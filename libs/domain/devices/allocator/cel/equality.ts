import { Optional } from '@marcbachmann/cel-js';
import { charge } from './budget.js';
import { Quantity } from './quantity.js';
import { Semver } from './semver.js';

/** Unsigned integers, timestamps and durations are objects that stand for a number. */
export const primitive = (value: unknown): unknown => (value instanceof Object ? value.valueOf() : value);

/** Numbers of different types are equal when their values are. */
export function keyOf(value: unknown): unknown {
  const key = primitive(value);
  return typeof key === 'number' && Number.isInteger(key) ? BigInt(key) : key;
}

export function equal(a: unknown, b: unknown): boolean {
  if (typeof a !== 'object' || a === null) return keyOf(a) === keyOf(b);
  charge(1);
  if (a instanceof Quantity) return b instanceof Quantity && a.compare(b) === 0;
  if (a instanceof Semver) return b instanceof Semver && a.compare(b) === 0;
  if (a instanceof Optional)
    return b instanceof Optional && equal(a.orValue(undefined), b.orValue(undefined));
  if (a instanceof Uint8Array) return b instanceof Uint8Array && equal([...a], [...b]);
  if (Array.isArray(a))
    return Array.isArray(b) && a.length === b.length && a.every((it, at) => equal(it, b[at]));
  if (a instanceof Map)
    return (
      b instanceof Map &&
      a.size === b.size &&
      [...a].every(([key, it]) => b.has(key) && equal(it, b.get(key)))
    );
  return keyOf(a) === keyOf(b);
}

/** `==`. In Kubernetes a version compared with text is an error, which saves a silent `false`. */
export function strictlyEqual(a: unknown, b: unknown): boolean {
  for (const type of [Semver, Quantity])
    if (a instanceof type && !(b instanceof type) && b !== null)
      throw new Error(
        `a ${type.name} can be compared only with another, such as ${type.name.toLowerCase()}("...")`,
      );
  return equal(a, b);
}

/** `in`. It asks a map with `has`, because a domain that is missing still reads as an empty map. */
export function contains(container: unknown, item: unknown): boolean {
  if (container instanceof Map) return container.has(keyOf(item));
  if (!Array.isArray(container)) throw new Error('the right side of "in" must be a list or a map');
  charge(Math.floor(container.length / 10));
  return container.some((it) => equal(item, it));
}
