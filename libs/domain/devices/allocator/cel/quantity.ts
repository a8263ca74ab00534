import type { Environment } from '@marcbachmann/cel-js';
import { AMOUNT_ONE, parseAmount } from '#contracts';

const MAX_LENGTH = 128;

export class Quantity {
  constructor(readonly amount: bigint) {}

  compare(other: Quantity): number {
    return Number(this.amount > other.amount) - Number(this.amount < other.amount);
  }
}

const read = (text: string): bigint | undefined => (text.length > MAX_LENGTH ? undefined : parseAmount(text));

function quantity(text: string): Quantity {
  const amount = read(text);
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

const sign = (it: Quantity): bigint => BigInt(it.compare(new Quantity(0n)));

export function registerQuantity(cel: Environment): void {
  cel
    .registerFunction('quantity(string): Quantity', quantity)
    .registerFunction('isQuantity(string): bool', (text: string) => read(text) !== undefined)
    .registerFunction('sign(Quantity): int', sign)
    .registerFunction('Quantity.sign(): int', sign)
    .registerFunction('Quantity.isInteger(): bool', isInteger)
    .registerFunction('Quantity.asInteger(): int', asInteger)
    .registerFunction('Quantity.asApproximateFloat(): double', (it: Quantity) => Number(`${it.amount}e-9`));
  for (const [name, sign] of [
    ['add', 1n],
    ['sub', -1n],
  ] as const) {
    const sum = (a: Quantity, b: Quantity | bigint): Quantity =>
      new Quantity(a.amount + sign * (b instanceof Quantity ? b.amount : b * AMOUNT_ONE));
    for (const operand of ['Quantity', 'int'])
      cel.registerFunction(`Quantity.${name}(${operand}): Quantity`, sum);
  }
}
