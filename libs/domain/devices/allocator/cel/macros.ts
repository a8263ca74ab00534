import type { ASTNode, Environment } from '@marcbachmann/cel-js';
import { charge, chargeFor } from './cost.js';
import { contains, equal, strictlyEqual } from './values.js';

/** The parts of the library's macro interface that are used here. */
interface Type {
  readonly kind: string;
  readonly keyType: Type;
  readonly valueType: Type;
}
interface Checker {
  check(node: ASTNode, scope: unknown): Type;
  getType(name: string): Type;
  readonly registry: { getListType(item: Type): Type };
}
interface Evaluator {
  run(node: ASTNode, scope: unknown): unknown;
}

interface Macro {
  /** By default, that of its first argument. */
  readonly type?: (argument: Type, checker: Checker) => Type;
  readonly evaluate: (run: (node: ASTNode) => unknown, first: ASTNode, second: ASTNode) => unknown;
}

/** Keeps the library's type check of an operator, and replaces how it is evaluated. */
function operator(apply: (left: unknown, right: unknown) => boolean): Macro {
  return {
    evaluate: (run, node) => {
      const [left, right] = node.args as [ASTNode, ASTNode];
      return apply(run(left), run(right));
    },
  };
}

const deferredErrors = new WeakMap<unknown[], unknown>();

const MACROS: Record<string, Macro> = {
  'equal__(ast)': operator(strictlyEqual),
  'unequal__(ast)': operator((a, b) => !equal(a, b)),
  'in__(ast)': operator((item, container) => contains(container, item)),
  'turn__(ast, ast)': {
    evaluate: (run, body, cost) => {
      charge(Number(cost.args));
      return run(body);
    },
  },
  'sized__(ast)': {
    evaluate: (run, node) => {
      const value = run(node);
      chargeFor(value);
      return value;
    },
  },
  // A bound value that fails is an error only if it is used: it is kept as a list of one, or of none.
  'defer__(ast)': {
    type: (value, { registry }) => registry.getListType(value),
    evaluate: (run, node) => {
      try {
        return [run(node)];
      } catch (error) {
        const none: unknown[] = [];
        deferredErrors.set(none, error);
        return none;
      }
    },
  },
  'force__(ast)': {
    type: (deferred) => deferred.valueType,
    evaluate: (run, node) => {
      const deferred = run(node) as unknown[];
      if (deferred.length === 0) throw deferredErrors.get(deferred);
      return deferred[0];
    },
  },
  // What the first variable of a two-variable loop runs over: a map's keys, or a list's positions.
  'keys__(ast)': {
    type: ({ kind, keyType }, checker) => {
      if (kind === 'map') return checker.registry.getListType(keyType);
      return checker.registry.getListType(checker.getType(kind === 'list' ? 'int' : 'dyn'));
    },
    evaluate: (run, node) => {
      const range = run(node);
      if (range instanceof Map) return [...range.keys()];
      if (Array.isArray(range)) return range.map((_, at) => BigInt(at));
      throw new Error('a loop needs a list or a map');
    },
  },
};

export function registerMacros(cel: Environment): void {
  for (const [signature, { type, evaluate }] of Object.entries(MACROS))
    cel.registerFunction(`${signature}: dyn`, ({ args: [first, second] }: { args: [ASTNode, ASTNode] }) => ({
      async: false,
      typeCheck: (checker: Checker, _: unknown, scope: unknown) => {
        const argument = checker.check(first, scope);
        return type ? type(argument, checker) : argument;
      },
      evaluate: (evaluator: Evaluator, _: unknown, scope: unknown) =>
        evaluate((node) => evaluator.run(node, scope), first, second),
    }));
}
