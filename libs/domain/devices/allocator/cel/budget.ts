import { Optional } from '@marcbachmann/cel-js';
import type { Meter } from '../stop.js';

/** Kubernetes' limit for one selector on one device. */
export const MAX_COST = 1_000_000;

interface Budget {
  readonly meter: Meter;
  cost: number;
  halt?: Error;
}

/** The library passes no context to functions. Evaluation is synchronous, so there is one budget at a time. */
let current: Budget | undefined;

/** CEL's `||`, `&&`, `all` and `exists` swallow errors, so once this has thrown it keeps throwing. */
export function charge(cost: number): void {
  if (!current) return;
  if (current.halt) throw current.halt;
  try {
    const due = Math.min(Math.ceil(cost), MAX_COST + 1);
    current.cost += due;
    current.meter.spend(due);
    if (current.cost > MAX_COST) throw new Error(`its cost passed the limit of ${MAX_COST}`);
  } catch (error) {
    throw (current.halt = error as Error);
  }
}

/** Charges for a value's size, since a few variables can build one that doubles at each step. */
export function chargeFor(value: unknown): void {
  if (value instanceof Optional) chargeFor(value.orValue(undefined));
  else if (typeof value === 'string' || value instanceof Uint8Array) charge(Math.floor(value.length / 100));
  else if (Array.isArray(value) || value instanceof Map) {
    charge(1 + Math.floor((Array.isArray(value) ? value.length : value.size) / 10));
    for (const item of value.values()) chargeFor(item);
  }
}

/** The value or what was thrown, and what it cost. */
export function metered(meter: Meter, evaluate: () => unknown): { value: unknown; cost: number } {
  const budget: Budget = (current = { meter, cost: 0 });
  let value: unknown;
  try {
    value = evaluate();
  } catch (error) {
    value = error;
  }
  current = undefined;
  return { value: budget.halt ?? value, cost: budget.cost };
}
