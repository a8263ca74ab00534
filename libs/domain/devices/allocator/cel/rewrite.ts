import type { ASTNode } from '@marcbachmann/cel-js';
import { isName, iterationCost, LOOPS } from './cost.js';
import { DEVICE_FIELDS } from './environment.js';
import { compilePattern } from './strings.js';

/** The variables in scope, and whether each is a deferred binding. */
type Scope = ReadonlyMap<string, boolean>;

const MAX_REPEATED_LENGTH = 20_000;
const REPLACED = new Set(['matches', 'join', 'lowerAscii', 'upperAscii']);
const NAMESPACES = new Set(['sets', 'lists', 'strings']);
const TAKES_PATTERN = new Set(['matches', 'find', 'findAll']);
const CAN_GROW = new Set(['replace', 'format', 'split', 'flatten']);
const OPERATORS: Partial<Record<ASTNode['op'], string>> = { '==': 'equal__', '!=': 'unequal__', in: 'in__' };

function variableOf(node: ASTNode | undefined): string {
  if (node?.op !== 'id') throw new Error("a macro's variable must be a simple name");
  return node.args;
}

/** The library's loops have one variable. A loop with two runs over the keys, and binds the value to each. */
function loop(name: string, range: string, args: readonly ASTNode[], scope: Scope): string {
  const isTransform = name.startsWith('transform');
  const variables = isTransform || (args.length === 3 && name !== 'map') ? 2 : 1;
  const [key = '', value = key] = args.slice(0, variables).map(variableOf);
  const inner = new Map(scope).set(key, false).set(value, false);
  const bodies = args.slice(variables).map((body) => {
    const charged = `turn__(${rewrite(body, inner)}, ${iterationCost(body)})`;
    return variables === 2 ? `cel.bind(${value}, range__[${key}], ${charged})` : charged;
  });
  const rest = [key, ...bodies].join();
  const method = isTransform ? 'map' : name.replace('existsOne', 'exists_one');
  if (name === 'sortBy') return `cel.bind(range__, ${range}, range__.sortBy__(range__.map(${rest})))`;
  if (variables === 1) return `${range}.${method}(${rest})`;
  const results = `keys__(range__).${method}(${rest})`;
  if (name !== 'transformMap') return `cel.bind(range__, ${range}, ${results})`;
  // The filter is written twice, so nesting would double the text at each level.
  if (bodies.join().length > MAX_REPEATED_LENGTH) throw new Error('transformMap() is nested too deeply');
  const keys = bodies.length > 1 ? `keys__(range__).filter(${key},${bodies[0]})` : 'keys__(range__)';
  return `cel.bind(range__, ${range}, map__(${keys}, ${results}))`;
}

function call(name: string, receiver: ASTNode | undefined, args: readonly ASTNode[], scope: Scope): string {
  const [first, second, third] = args;
  const pattern = receiver ? first : second;
  if (name.includes('__')) throw new Error(`no function is named ${name}`);
  // A pattern that is written out is refused at submission, not when it runs.
  if (TAKES_PATTERN.has(name) && pattern?.op === 'value' && typeof pattern.args === 'string')
    compilePattern(pattern.args);
  if (name === 'has' && !receiver) {
    if (first?.op !== '.' || second) throw new Error('has() takes one field selection, such as has(a.b)');
    const [owner, field] = first.args;
    if (isName(owner, 'device') && !Object.hasOwn(DEVICE_FIELDS, field))
      throw new Error(`No such key: ${field}`);
    return `${rewrite(owner, scope)}.?${field}.hasValue()`;
  }
  const within = (body: ASTNode, deferred: boolean): string =>
    rewrite(body, new Map(scope).set(variableOf(first), deferred));
  if (name === 'bind' && isName(receiver, 'cel') && second && third && args.length === 3)
    return `cel.bind(${variableOf(first)}, defer__(${rewrite(second, scope)}), ${within(third, true)})`;
  const target = receiver && rewrite(receiver, scope);
  if (target && LOOPS.has(name) && second) return loop(name, target, args, scope);
  if ((name === 'optMap' || name === 'optFlatMap') && second && !third) {
    const mapped = `cel.bind(${variableOf(first)}, held__.value(), ${within(second, false)})`;
    const result = name === 'optMap' ? `optional.of(${mapped})` : mapped;
    return `cel.bind(held__, ${target}, held__.hasValue() ? ${result} : optional.none())`;
  }
  // The values of format() are the one list that may mix types.
  const mixed = name === 'format' && first?.op === 'list' && !second ? first.args : undefined;
  const list = mixed
    ? `[${mixed.map((it) => `dyn(${rewrite(it, scope)})`)}]`
    : args.map((it) => rewrite(it, scope)).join();
  if (target && (NAMESPACES.has(target) || name === 'ofNonZeroValue')) return `${target}__${name}(${list})`;
  const text = `${target ? `${target}.` : ''}${name}${REPLACED.has(name) ? '__' : ''}(${list})`;
  return CAN_GROW.has(name) ? `sized__(${text})` : text;
}

/**
 * Writes an expression again so that the library evaluates it as Kubernetes would: with RE2, `has` on any
 * field, lazy `cel.bind`, two-variable loops, Kubernetes' equality, and a charge for every iteration of a loop.
 */
export function rewrite(node: ASTNode, scope: Scope = new Map()): string {
  const text = (child: ASTNode): string => rewrite(child, scope);
  switch (node.op) {
    case 'value':
      return `(${node.input.slice(node.start, node.end)})`;
    case 'id':
      if (!scope.has(node.args)) return node.args;
      return `sized__(${scope.get(node.args) ? `force__(${node.args})` : node.args})`;
    case '.':
    case '.?':
      return `${text(node.args[0])}${node.op}${node.args[1]}`;
    case '[]':
    case '[?]':
      return `${text(node.args[0])}${node.op.slice(0, -1)}${text(node.args[1])}]`;
    case '!_':
    case '-_':
      return `(${node.op[0]}${text(node.args)})`;
    case '?:':
      return `(${text(node.args[0])} ? ${text(node.args[1])} : ${text(node.args[2])})`;
    case 'list':
      return `[${node.args.map(text).join()}]`;
    case 'map':
      if (node.args.length === 0) return 'map__([dyn(0)].slice(0, 0), [dyn(0)].slice(0, 0))';
      return `map__([${node.args.map(([key]) => text(key))}], [${node.args.map(([, value]) => text(value))}])`;
    case 'call':
      return call(node.args[0], undefined, node.args[1], scope);
    case 'rcall':
      return call(...node.args, scope);
    default: {
      const [left, right] = node.args;
      // A long chain of one operator would otherwise nest as deep as it is long.
      const head = left.op === node.op && !OPERATORS[node.op] ? text(left).slice(1, -1) : text(left);
      return `${OPERATORS[node.op] ?? ''}(${head} ${node.op} ${text(right)})`;
    }
  }
}
