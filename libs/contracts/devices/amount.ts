import { z } from 'zod';

/** Amounts are exact integers of billionths, the finest step of a Kubernetes quantity. */
export const AMOUNT_ONE = 1_000_000_000n;

const QUANTITY = /^([+-]?)(\d*)(?:\.(\d*))?(?:([KMGTPE])i|([numkMGTPE])|[eE]([+-]?\d{1,3}))?$/;
const MAX_BINARY = (2n ** 63n - 1n) * AMOUNT_ONE;

/** Reads a quantity by Kubernetes' grammar, where case matters: `1m` is a thousandth and `1M` a million. */
export function parseAmount(quantity: string | number): bigint | undefined {
  const [, sign, whole = '', fraction = '', binary, decimal, exponent] = QUANTITY.exec(`${quantity}`) ?? [];
  if (whole + fraction === '') return undefined;
  const power = decimal ? 3 * ('num kMGTPE'.indexOf(decimal) - 3) : Number(exponent ?? 0);
  const shift = power + 9 - fraction.length;
  const digits = BigInt(whole + fraction) * 1024n ** BigInt(binary ? 'KMGTPE'.indexOf(binary) + 1 : 0);
  const scale = 10n ** BigInt(Math.abs(shift));
  const exact = shift >= 0 ? digits * scale : (digits + scale - 1n) / scale;
  const size = binary && exact > MAX_BINARY ? MAX_BINARY : exact;
  return sign === '-' ? -size : size;
}

/** For a quantity that a schema has already checked. */
export function amountOf(quantity: string | number): bigint {
  return parseAmount(quantity) ?? 0n;
}

/** The shortest exact spelling, such as `40Gi`, `25G` or `1500m`. */
export function formatAmount(amount: bigint): string {
  if (amount === 0n) return '0';
  const units = [
    ...[...'num kMGTPE'].map((suffix, power) => [suffix.trim(), 1000n ** BigInt(power)] as const),
    ...[...'KMGTPE'].map((suffix, power) => [`${suffix}i`, AMOUNT_ONE * 1024n ** BigInt(power + 1)] as const),
  ];
  return units
    .filter(([, unit]) => amount % unit === 0n)
    .map(([suffix, unit]) => `${amount / unit}${suffix}`)
    .reduce((best, text) => (text.length <= best.length ? text : best));
}

const EXPECTED = 'expected a Kubernetes quantity of zero or more, such as 8, 500m, 25G or 40Gi';
const isAmount = (value: string | number): boolean => (parseAmount(value) ?? -1n) >= 0n;

export const amountText = z.string().max(128).refine(isAmount, EXPECTED);
export const amount = z.union([z.string().max(128), z.number()], EXPECTED).refine(isAmount, EXPECTED);
