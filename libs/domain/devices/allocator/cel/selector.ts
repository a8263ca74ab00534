import type { Device } from '../../device.js';
import { boundedCache } from '../bounded-cache.js';
import { type Meter, Stopped } from '../stop.js';
import { charge, MAX_COST, metered } from './budget.js';
import { turnCost, worstCost } from './cost.js';
import { cel, CelDevice } from './environment.js';
import { rewrite } from './rewrite.js';

const MAX_CACHED_SELECTORS = 1000;
const MAX_MESSAGE_LENGTH = 300;

export type Verdict = boolean | { readonly failure: string };

interface Selector {
  readonly evaluate: (device: CelDevice) => unknown;
  readonly results: WeakMap<Device, { verdict: Verdict; cost: number }>;
}

/** The first line only: the rest quotes the rewritten text, which the user never wrote. */
function describe(error: unknown): string {
  if (error instanceof RangeError) return 'it is nested too deeply or builds too large a value';
  const [line = ''] = (error as Error).message.split('\n');
  return line
    .replace(/__(?=\w)/g, '.')
    .replaceAll('__', '')
    .slice(0, MAX_MESSAGE_LENGTH);
}

/** The selector, or why there is none. */
const compile = boundedCache(MAX_CACHED_SELECTORS, (expression): Selector | string => {
  try {
    const { ast } = cel.parse(expression);
    const program = cel.parse(rewrite(ast));
    const { valid, type, error } = program.check();
    if (!valid) return describe(error);
    if (type !== 'bool' && type !== 'dyn') return `must give true or false, but gives a ${type}`;
    const cost = worstCost(ast);
    if (cost > MAX_COST) return `is too costly: an estimated ${cost}, where the limit is ${MAX_COST}`;
    const baseCost = turnCost(ast);
    const evaluate = (device: CelDevice): unknown => {
      charge(baseCost);
      return program({ device });
    };
    return { evaluate, results: new WeakMap() };
  } catch (error) {
    return describe(error);
  }
});

export function expressionProblem(expression: string): string | undefined {
  const selector = compile(expression);
  return typeof selector === 'string' ? selector : undefined;
}

const variables = new WeakMap<Device, CelDevice>();

function verdictOf(selector: Selector, device: Device, meter: Meter): Verdict {
  const known = selector.results.get(device);
  if (known) {
    // Charged again, so that where a search stops does not depend on what ran before it.
    meter.spend(known.cost);
    return known.verdict;
  }
  const variable = variables.get(device) ?? new CelDevice(device);
  variables.set(device, variable);
  const { value, cost } = metered(meter, () => selector.evaluate(variable));
  if (value instanceof Stopped) throw value;
  const verdict =
    typeof value === 'boolean'
      ? value
      : { failure: value instanceof Error ? describe(value) : 'it gave neither true nor false' };
  selector.results.set(device, { verdict, cost });
  return verdict;
}

/** Whether every expression is true of the device. Each guards those after it. */
export function selects(expressions: readonly string[], device: Device, meter: Meter): Verdict {
  for (const expression of expressions) {
    const selector = compile(expression);
    const verdict = typeof selector === 'string' ? { failure: selector } : verdictOf(selector, device, meter);
    if (verdict !== true) return verdict;
  }
  return true;
}
