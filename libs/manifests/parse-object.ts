import { z } from 'zod';
import { parse } from '#contracts';

const NUMBER = /^\s*[+-]?\d{1,15}(\.\d+)?\s*$/;

/** The paths at which the schema wants a number and finds something else. */
function numberPaths(issues: readonly z.core.$ZodIssue[], parent: PropertyKey[] = []): PropertyKey[][] {
  return issues.flatMap((issue) => {
    const path = [...parent, ...issue.path];
    if (issue.code === 'invalid_type') return issue.expected === 'number' ? [path] : [];
    return issue.code === 'invalid_union' ? numberPaths(issue.errors.flat(), path) : [];
  });
}

/**
 * Checks an object of a user's file. Templates and spreadsheets put numbers in quotes, so those are first made
 * numbers, in `value` itself, wherever the schema takes nothing else.
 */
export function parseObject<S extends z.ZodType>(schema: S, value: Record<string, unknown>): z.output<S> {
  // This refuses what is nested too deeply for a schema to walk.
  parse(z.unknown(), value);
  const result = schema.safeParse(value);
  if (result.success) return result.data;
  for (const path of numberPaths(result.error.issues)) {
    const parent = path.slice(0, -1).reduce((inner, step) => Reflect.get(inner, step), value as object);
    const field = path.at(-1) ?? '';
    const typed: unknown = Reflect.get(parent, field);
    if (typeof typed === 'string' && NUMBER.test(typed)) Reflect.set(parent, field, Number(typed));
  }
  return parse(schema, value);
}
