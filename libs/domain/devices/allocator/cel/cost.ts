// A selector's cost is estimated from its text at submission, and counted while it runs.
import { type ASTNode, Optional } from '@marcbachmann/cel-js';
import type { StepCounter } from '../limits.js';

/** Kubernetes' limit for one selector on one device. */
export const MAX_COST = 1_000_000;
/** A device has at most this many attributes and capacities, so no map of it is larger. */
const USUAL_SIZE = 32;
const ITERATION_COST = 3;
/** Every other operation costs 1. */
const COSTS: Partial<Record<ASTNode['op'], number>> = { list: 10, map: 30, '&&': 0, '||': 0 };

export const LOOPS = new Set([
  'all',
  'exists',
  'exists_one',
  'existsOne',
  'filter',
  'map',
  'sortBy',
  'transformList',
  'transformMap',
]);

type Sizes = ReadonlyMap<string, number>;

export const isName = (node: ASTNode | undefined, name: string): boolean =>
  node?.op === 'id' && node.args === name;

function childrenOf(node: ASTNode): readonly ASTNode[] {
  switch (node.op) {
    case 'value':
    case 'id':
      return [];
    case '.':
    case '.?':
      return [node.args[0]];
    case '!_':
    case '-_':
      return [node.args];
    case 'call':
      return node.args[1];
    case 'rcall':
      return [node.args[1], ...node.args[2]];
    case 'map':
      return node.args.flat();
    default:
      return node.args;
  }
}

/** How many items a loop over it would visit, as far as the text tells. */
function sizeOf(node: ASTNode, sizes: Sizes): number {
  if (node.op === 'list' || node.op === 'map') return node.args.length;
  if (node.op === 'id') return sizes.get(node.args) ?? USUAL_SIZE;
  if (node.op === '+') return sizeOf(node.args[0], sizes) + sizeOf(node.args[1], sizes);
  if (node.op !== 'rcall') return USUAL_SIZE;
  const [name, receiver, [first]] = node.args;
  if (name === 'range' && typeof first?.args === 'bigint') return Number(first.args);
  return LOOPS.has(name) ? sizeOf(receiver, sizes) : USUAL_SIZE;
}

function estimate(node: ASTNode, sizes: Sizes, iterations: typeof sizeOf): number {
  const sum = (nodes: readonly ASTNode[], within = sizes): number =>
    nodes.reduce((total, it) => total + estimate(it, within, iterations), 0);
  if (node.op === 'value') return (node.end - node.start) / 100;
  if (node.op === 'rcall') {
    const [name, receiver, args] = node.args;
    if (LOOPS.has(name)) {
      const bodies = args.filter((it) => it.op !== 'id');
      return sum([receiver]) + iterations(receiver, sizes) * (ITERATION_COST + sum(bodies));
    }
    const [variable, value, body] = args;
    if (name === 'bind' && variable?.op === 'id' && value && body)
      return sum([value]) + sum([body], new Map(sizes).set(variable.args, sizeOf(value, sizes)));
  }
  return (COSTS[node.op] ?? 1) + sum(childrenOf(node));
}

/** The cost at worst, in about Kubernetes' units. What it cannot see, `charge` stops at run time. */
export function worstCost(node: ASTNode): number {
  return Math.round(estimate(node, new Map(), sizeOf));
}

/** The cost of one iteration of a loop, without the loops inside it, which charge for themselves. */
export function iterationCost(body: ASTNode): number {
  return ITERATION_COST + Math.floor(estimate(body, new Map(), () => 0));
}

/** The library passes no context to functions. Evaluation is synchronous, so only one runs at a time. */
let running: { readonly steps: StepCounter; cost: number; halt?: Error } | undefined;

/** CEL's `||`, `&&`, `all` and `exists` swallow errors, so once this has thrown it keeps throwing. */
export function charge(cost: number): void {
  if (!running) return;
  if (running.halt) throw running.halt;
  try {
    const due = Math.min(Math.ceil(cost), MAX_COST + 1);
    running.cost += due;
    running.steps.add(due);
    if (running.cost > MAX_COST) throw new Error(`its cost passed the limit of ${MAX_COST}`);
  } catch (error) {
    running.halt = error as Error;
    throw error;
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
export function withCost(steps: StepCounter, evaluate: () => unknown): { value: unknown; cost: number } {
  running = { steps, cost: 0 };
  let value: unknown;
  try {
    value = evaluate();
  } catch (error) {
    value = error;
  }
  const { halt, cost } = running;
  running = undefined;
  return { value: halt ?? value, cost };
}
