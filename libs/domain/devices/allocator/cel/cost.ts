import type { ASTNode } from '@marcbachmann/cel-js';

/** A device has at most this many attributes and capacities, so no map of it is larger. */
const USUAL_SIZE = 32;
const TURN_COST = 3;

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

function estimate(node: ASTNode, sizes: Sizes, turns: typeof sizeOf): number {
  const sum = (nodes: readonly ASTNode[], within = sizes): number =>
    nodes.reduce((total, it) => total + estimate(it, within, turns), 0);
  if (node.op === 'value') return (node.end - node.start) / 100;
  if (node.op === 'rcall') {
    const [name, receiver, args] = node.args;
    if (LOOPS.has(name))
      return (
        sum([receiver]) + turns(receiver, sizes) * (TURN_COST + sum(args.filter((it) => it.op !== 'id')))
      );
    const [variable, value, body] = args;
    if (name === 'bind' && variable?.op === 'id' && value && body)
      return sum([value]) + sum([body], new Map(sizes).set(variable.args, sizeOf(value, sizes)));
  }
  const own = node.op === 'list' ? 10 : node.op === 'map' ? 30 : node.op === '&&' || node.op === '||' ? 0 : 1;
  return own + sum(childrenOf(node));
}

/** The cost at worst, in about Kubernetes' units. What it cannot see, the budget stops at run time. */
export function worstCost(node: ASTNode): number {
  return Math.round(estimate(node, new Map(), sizeOf));
}

/** The cost of one turn of a loop, without the loops inside it, which charge for themselves. */
export function turnCost(body: ASTNode): number {
  return TURN_COST + Math.floor(estimate(body, new Map(), () => 0));
}
