// The two types that Kubernetes adds to CEL, and its equality of all values.
import { Optional } from '@marcbachmann/cel-js';
import { AMOUNT_ONE, parseAmount, SEMANTIC_VERSION } from '#contracts';
import { ascending } from '../../device.js';
import { charge } from './cost.js';

const MAX_QUANTITY_LENGTH = 128;
const MAX_VERSION_LENGTH = 256;

export class Quantity {
  constructor(readonly amount: bigint) {}

  compare(other: Quantity): number {
    return ascending(this.amount, other.amount);
  }
}

const readAmount = (text: string): bigint | undefined =>
  text.length > MAX_QUANTITY_LENGTH ? undefined : parseAmount(text);

function quantity(text: string): Quantity {
  const amount = readAmount(text);
  if (amount === undefined) throw new Error(`${JSON.stringify(text)} is not a quantity, such as 40Gi`);
  return new Quantity(amount);
}

function isInteger({ amount }: Quantity): boolean {
  return amount % AMOUNT_ONE === 0n && BigInt.asIntN(64, amount / AMOUNT_ONE) === amount / AMOUNT_ONE;
}

function asInteger(it: Quantity): bigint {
  if (!isInteger(it)) throw new Error('the quantity is not a 64-bit integer');
  return it.amount / AMOUNT_ONE;
}

type Identifier = bigint | string;

function compareIdentifiers(a: readonly Identifier[], b: readonly Identifier[]): number {
  for (const [at, mine] of a.entries()) {
    const theirs = b[at];
    if (theirs === undefined) return 1;
    if (typeof mine !== typeof theirs) return typeof mine === 'bigint' ? -1 : 1;
    if (mine !== theirs) return ascending(mine, theirs);
  }
  return a.length < b.length ? -1 : 0;
}

/** Not the `semver` package, which accepts a leading `v` and cannot hold 64-bit numbers. */
export class Semver {
  constructor(
    readonly release: readonly bigint[],
    readonly prerelease: readonly Identifier[],
  ) {}

  compare(other: Semver): number {
    const order = compareIdentifiers(this.release, other.release);
    if (order !== 0) return order;
    // A release comes after its prereleases.
    if (!this.prerelease.length || !other.prerelease.length)
      return ascending(other.prerelease.length, this.prerelease.length);
    return compareIdentifiers(this.prerelease, other.prerelease);
  }
}

/** Drops a leading `v` and leading zeros, and fills in a missing minor and patch. */
function normalized(text: string): string {
  const [major = '', minor = '0', ...rest] = text.replace(/^v/, '').split('.');
  return [major, minor, rest.join('.') || '0'].map((part) => part.replace(/^0+(?=\d)/, '')).join('.');
}

function readVersion(text: string, normalize = false): Semver | undefined {
  const parts =
    text.length <= MAX_VERSION_LENGTH && SEMANTIC_VERSION.exec(normalize ? normalized(text) : text);
  if (!parts) return undefined;
  const prerelease = parts[4]?.split('.').map((it) => (/^\d+$/.test(it) ? BigInt(it) : it));
  return new Semver(parts.slice(1, 4).map(BigInt), prerelease ?? []);
}

export function semver(text: string, normalize = false): Semver {
  const version = readVersion(text, normalize);
  if (!version) throw new Error(`${JSON.stringify(text)} is not a semantic version, such as 1.2.3`);
  return version;
}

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

export const VALUE_FUNCTIONS = {
  'int(uint): int': (it: { value: bigint }) => it.value,
  'quantity(string): Quantity': quantity,
  'isQuantity(string): bool': (text: string) => readAmount(text) !== undefined,
  'sign(Quantity): int': (it: Quantity) => BigInt(ascending(it.amount, 0n)),
  'Quantity.sign(): int': (it: Quantity) => BigInt(ascending(it.amount, 0n)),
  'Quantity.isInteger(): bool': isInteger,
  'Quantity.asInteger(): int': asInteger,
  'Quantity.asApproximateFloat(): double': (it: Quantity) => Number(`${it.amount}e-9`),
  'Quantity.add(Quantity): Quantity': (a: Quantity, b: Quantity) => new Quantity(a.amount + b.amount),
  'Quantity.add(int): Quantity': (a: Quantity, b: bigint) => new Quantity(a.amount + b * AMOUNT_ONE),
  'Quantity.sub(Quantity): Quantity': (a: Quantity, b: Quantity) => new Quantity(a.amount - b.amount),
  'Quantity.sub(int): Quantity': (a: Quantity, b: bigint) => new Quantity(a.amount - b * AMOUNT_ONE),
  'semver(string): Semver': semver,
  'semver(string, bool): Semver': semver,
  'isSemver(string): bool': (text: string) => !!readVersion(text),
  'isSemver(string, bool): bool': (text: string, normalize: boolean) => !!readVersion(text, normalize),
  'Semver.major(): int': ({ release }: Semver) => release[0],
  'Semver.minor(): int': ({ release }: Semver) => release[1],
  'Semver.patch(): int': ({ release }: Semver) => release[2],
};
