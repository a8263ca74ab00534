import { LRUCache } from 'lru-cache';
import { RE2JS } from 're2js';
import { charge } from './cost.js';

const MAX_PROGRAM_SIZE = 5000;
const MAX_EXPANDED_LENGTH = 200_000;
const REFUSAL_COST = 100_000;

const patterns = new LRUCache<string, RE2JS>({ max: 200 });

/** An upper bound, known before compiling. RE2 lets nested counts multiply to 1000. */
function expandedLength(pattern: string): number {
  const counts = [...pattern.matchAll(/\{(?:\d+,)?(\d+),?\}/g)].map(([, count]) => Number(count) || 1);
  return pattern.length * counts.reduce((product, count) => Math.min(1000, product * count), 1);
}

/** RE2 takes time linear in the text, where JavaScript's expressions can backtrack without end. */
export function compilePattern(pattern: string): RE2JS {
  const known = patterns.get(pattern);
  if (known) return known;
  const compiled = expandedLength(pattern) <= MAX_EXPANDED_LENGTH ? RE2JS.compile(pattern) : undefined;
  if (!compiled || compiled.programSize() > MAX_PROGRAM_SIZE) {
    charge(REFUSAL_COST);
    throw new Error('the regular expression is too large');
  }
  patterns.set(pattern, compiled);
  return compiled;
}

function findAll(text: string, pattern: string, limit = -1n): string[] {
  const compiled = compilePattern(pattern);
  const matcher = compiled.matcher(text);
  const found: string[] = [];
  let end = -1;
  while (limit < 0 || found.length < limit) {
    charge(((1 + text.length / 10) * compiled.programSize()) / 4);
    if (!matcher.find()) break;
    // Go skips an empty match that touches the previous one.
    if (matcher.end() !== end) found.push(matcher.group() ?? '');
    end = matcher.end();
  }
  return found;
}

function join(parts: readonly string[], separator = ''): string {
  if (parts.some((part) => typeof part !== 'string')) throw new Error('join() needs a list of strings');
  charge((parts.length * (1 + separator.length)) / 10);
  return parts.join(separator);
}

function replace(text: string, from: string, to: string, limit = -1n): string {
  const parts = from === '' ? ['', ...text, ''] : text.split(from);
  if (limit < 0 || limit >= parts.length - 1) return join(parts, to);
  const kept = Number(limit) + 1;
  return join(parts.slice(0, kept), to) + from + parts.slice(kept).join(from);
}

function charAt(text: string, index: bigint): string {
  const characters = [...text];
  if (index < 0 || index > characters.length) throw new Error(`index out of range: ${index}`);
  return characters[Number(index)] ?? '';
}

function format(template: string, values: readonly unknown[]): string {
  let next = 0;
  return template.replace(/%(?:\.(\d{1,2}))?(.?)/g, (clause, precision: string | undefined, verb: string) => {
    if (verb === '%') return '%';
    const value = values[next++];
    if (value === undefined) throw new Error(`format() has no value for ${clause}`);
    const radix = { d: 10, x: 16, X: 16, o: 8, b: 2 }[verb];
    if (verb === 's' && typeof value !== 'object') return String(value);
    if (verb === 'f' && typeof value === 'number') return value.toFixed(Number(precision ?? 6));
    if (!radix || typeof value !== 'bigint') throw new Error(`format() cannot write this value as ${clause}`);
    return verb === 'X' ? value.toString(radix).toUpperCase() : value.toString(radix);
  });
}

const matches = (text: string, pattern: string): boolean => findAll(text, pattern, 1n).length > 0;

/** Names that end in `__` replace a function of the library; see `rewrite`. */
export const STRING_FUNCTIONS = {
  'matches__(string, string): bool': matches,
  'string.matches__(string): bool': matches,
  'string.find(string): string': (text: string, pattern: string) => findAll(text, pattern, 1n)[0] ?? '',
  'string.findAll(string): list<string>': findAll,
  'string.findAll(string, int): list<string>': findAll,
  'list<string>.join__(): string': join,
  'list<string>.join__(string): string': join,
  'string.lowerAscii__(): string': (text: string) => text.replace(/[A-Z]+/g, (it) => it.toLowerCase()),
  'string.upperAscii__(): string': (text: string) => text.replace(/[a-z]+/g, (it) => it.toUpperCase()),
  'string.replace(string, string): string': replace,
  'string.replace(string, string, int): string': replace,
  'string.charAt(int): string': charAt,
  'string.format(list): string': format,
  'strings__quote(string): string': (text: string) => JSON.stringify(text),
};
