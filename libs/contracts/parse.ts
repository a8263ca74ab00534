import { distance } from 'fastest-levenshtein';
import { z } from 'zod';
import { BerthError } from './errors.js';
import { LIMITS } from './limits.js';
import { counted, formatList } from './wording.js';

const SHOWN_PROBLEMS = 5;
const SHOWN_LENGTH = 80;

const MIN_PREFIX = 3;

/** Two letters that have traded places are one slip. */
function editsBetween(a: string, b: string): number {
  const edits = distance(a, b);
  return edits === 2 && [...a].sort().join('') === [...b].sort().join('') ? 1 : edits;
}

/** The shortest candidate that starts with what was typed, or else one that is spelled nearly like it. */
export function closestTo(typed: string, candidates: Iterable<string>): string | undefined {
  const lower = typed.toLowerCase();
  let completed: string | undefined;
  let best = { candidate: '', edits: Math.min(3, Math.ceil(typed.length / 2)) };
  for (const candidate of candidates) {
    const isCompletion = typed.length >= MIN_PREFIX && candidate.toLowerCase().startsWith(lower);
    if (isCompletion && candidate.length < (completed?.length ?? Infinity)) completed = candidate;
    if (Math.abs(candidate.length - typed.length) >= best.edits) continue;
    const edits = editsBetween(lower, candidate.toLowerCase());
    if (edits < best.edits) best = { candidate, edits };
  }
  return completed ?? (best.candidate || undefined);
}

/** `; did you mean "x"?` when one of the candidates is close to what was typed, or else nothing. */
export function didYouMean(typed: string, candidates: Iterable<string>): string {
  const closest = closestTo(typed, candidates);
  return closest ? `; did you mean "${closest}"?` : '';
}

const TYPE_NAMES: Partial<Record<string, string>> = {
  string: 'text',
  number: 'a number',
  int: 'a whole number',
  boolean: 'true or false',
  array: 'a list',
  object: 'an object',
  record: 'an object',
};

function tellBound(
  origin: string,
  side: 'most' | 'least',
  bound: number,
  isInclusive = true,
): string | undefined {
  if (origin === 'number' || origin === 'int')
    return `must be ${isInclusive ? `at ${side}` : side === 'most' ? 'below' : 'above'} ${bound}`;
  if (side === 'least' && bound === 1) return 'must not be empty';
  if (origin === 'string') return `must be at ${side} ${counted(bound, 'character')}`;
  return origin === 'array' ? `must have at ${side} ${counted(bound, 'item')}` : undefined;
}

/** For the checks that have no message of their own, in place of zod's "Too big: expected number to be <=9". */
const errorMap: z.core.$ZodErrorMap = (issue) => {
  if (issue.code === 'invalid_type' && issue.input === undefined) return 'is required';
  if (issue.code === 'invalid_type')
    return TYPE_NAMES[issue.expected] && `must be ${TYPE_NAMES[issue.expected]}`;
  if (issue.code === 'too_big')
    return tellBound(issue.origin, 'most', Number(issue.maximum), issue.inclusive);
  if (issue.code === 'too_small')
    return tellBound(issue.origin, 'least', Number(issue.minimum), issue.inclusive);
  if (issue.code === 'invalid_value') {
    const choices = issue.values.map(String);
    const guess =
      typeof issue.input === 'string' && choices.length > 1 ? didYouMean(issue.input, choices) : '';
    return `must be ${formatList(choices, 'or', Infinity)}${guess}`;
  }
  if (issue.code !== 'unrecognized_keys') return undefined;
  const [key = ''] = issue.keys;
  const known = issue.inst instanceof z.ZodObject ? Object.keys(issue.inst.shape) : [];
  return `unknown field ${JSON.stringify(key.slice(0, SHOWN_LENGTH))}${didYouMean(key, known)}`;
};

function describe(issue: z.core.$ZodIssue, parent: PropertyKey[] = []): string {
  const path = [...parent, ...issue.path];
  // Of a union's options, the one that got past the type check is the one that was meant.
  const inner =
    issue.code === 'invalid_union'
      ? issue.errors.flat().find((option) => option.code !== 'invalid_type' || option.path.length > 0)
      : issue.code === 'invalid_key' && issue.issues[0];
  if (inner) return describe(inner, path);
  const field = z.core.toDotPath(
    path.map((step) => (typeof step === 'string' ? step.slice(0, SHOWN_LENGTH) : step)),
  );
  return field ? `${field}: ${issue.message}` : issue.message;
}

/** Refuses what schemas would overflow on, or drop without a word. */
function checkStructure(value: unknown, depth: number): void {
  if (typeof value !== 'object' || value === null) return;
  if (depth > LIMITS.nesting)
    throw new BerthError('invalid', `the input nests deeper than ${LIMITS.nesting} levels`);
  if (Object.hasOwn(value, '__proto__'))
    throw new BerthError('invalid', '__proto__: cannot be used as a name');
  for (const inner of Object.values(value)) checkStructure(inner, depth + 1);
}

/** The checked value, or an `invalid` error that names each field and its cause. */
export function parse<S extends z.ZodType>(schema: S, input: unknown): z.output<S> {
  checkStructure(input, 1);
  const result = schema.safeParse(input);
  if (result.success) return result.data;
  // An error map slows every parse, so only bad input is parsed with it.
  const { issues } = schema.safeParse(input, { error: errorMap }).error ?? result.error;
  const more = issues.length > SHOWN_PROBLEMS ? [`and ${issues.length - SHOWN_PROBLEMS} more`] : [];
  throw new BerthError(
    'invalid',
    [...issues.slice(0, SHOWN_PROBLEMS).map((issue) => describe(issue)), ...more].join('\n'),
  );
}

export function parseJson(json: string): unknown {
  try {
    return JSON.parse(json);
  } catch (error) {
    throw new BerthError('invalid', `malformed JSON: ${(error as SyntaxError).message}`);
  }
}
