import { LRUCache } from 'lru-cache';
import type { Device } from '../../device.js';
import { type StepCounter, Stopped } from '../limits.js';
import { charge, iterationCost, MAX_COST, withCost, worstCost } from './cost.js';
import { cel, CelDevice } from './environment.js';
import { rewrite } from './rewrite.js';

const MAX_MESSAGE_LENGTH = 300;

type SelectorResult = boolean | { readonly failure: string };

interface Selector {
  readonly evaluate: (device: CelDevice) => unknown;
  readonly results: WeakMap<Device, { result: SelectorResult; cost: number }>;
}

const selectors = new LRUCache<string, Selector | string>({ max: 1000, memoMethod: compile });
const celDevices = new WeakMap<Device, CelDevice>();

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
function compile(expression: string): Selector | string {
  try {
    const { ast } = cel.parse(expression);
    const program = cel.parse(rewrite(ast));
    const { valid, type, error } = program.check();
    if (!valid) return describe(error);
    if (type !== 'bool' && type !== 'dyn') return `must give true or false, but gives a ${type}`;
    const cost = worstCost(ast);
    if (cost > MAX_COST) return `is too costly: an estimated ${cost}, where the limit is ${MAX_COST}`;
    const baseCost = iterationCost(ast);
    const evaluate = (device: CelDevice): unknown => {
      charge(baseCost);
      return program({ device });
    };
    return { evaluate, results: new WeakMap() };
  } catch (error) {
    return describe(error);
  }
}

export function expressionProblem(expression: string): string | undefined {
  const selector = selectors.memo(expression);
  return typeof selector === 'string' ? selector : undefined;
}

function resultOf(selector: Selector, device: Device, steps: StepCounter): SelectorResult {
  const known = selector.results.get(device);
  if (known) {
    // Counted again, so that where a search stops does not depend on what ran before it.
    steps.add(known.cost);
    return known.result;
  }
  const celDevice = celDevices.get(device) ?? new CelDevice(device);
  celDevices.set(device, celDevice);
  const { value, cost } = withCost(steps, () => selector.evaluate(celDevice));
  if (value instanceof Stopped) throw value;
  let result: SelectorResult = { failure: 'it gave neither true nor false' };
  if (typeof value === 'boolean') result = value;
  else if (value instanceof Error) result = { failure: describe(value) };
  selector.results.set(device, { result, cost });
  return result;
}

/** Whether every expression is true of the device. Each guards those after it. */
export function selects(expressions: readonly string[], device: Device, steps: StepCounter): SelectorResult {
  for (const expression of expressions) {
    const selector = selectors.memo(expression);
    if (typeof selector === 'string') return { failure: selector };
    const result = resultOf(selector, device, steps);
    if (result !== true) return result;
  }
  return true;
}
