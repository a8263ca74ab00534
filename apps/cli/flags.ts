import { InvalidArgumentError } from 'commander';
import type { z } from 'zod';
import { BerthError, didYouMean, parse } from '#contracts';

export function wholeNumber(typed: string): number {
  if (!/^[+-]?\d{1,15}$/.test(typed)) throw new InvalidArgumentError('Expected a whole number.');
  return Number(typed);
}

export function count(typed: string): number {
  if (!/^\d{1,15}$/.test(typed)) throw new InvalidArgumentError('Expected a whole number, 0 or more.');
  return Number(typed);
}

export function repeated(typed: string, earlier: string[] = []): string[] {
  return [...earlier, typed];
}

/** For a flag that may be repeated, or given several values joined by commas. */
export function listed(typed: string, earlier: string[] = []): string[] {
  return [...earlier, ...typed.split(',').map((value) => value.trim())];
}

/** The choice that was typed, in any letter case. */
export function choice<T extends string>(flag: string, typed: string, choices: readonly T[]): T {
  const found = choices.find((option) => option.toLowerCase() === typed.toLowerCase());
  if (found) return found;
  const advice = didYouMean(typed, choices) || `; expected one of ${choices.join(', ')}`;
  throw new BerthError('invalid', `${flag}: "${typed}" is not known${advice}`);
}

export function splitPair(flag: string, typed: string): [key: string, value: string] {
  const at = typed.indexOf('=');
  if (at < 1) throw new BerthError('invalid', `${flag}: expected NAME=VALUE, got "${typed}"`);
  return [typed.slice(0, at), typed.slice(at + 1)];
}

function flagOf(field: string): string {
  return `--${field.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`)}`;
}

/**
 * Checks input before it is sent, so that a complaint names the flag and not the API's field.
 * `names` gives what the user typed for each field that is not simply a flag of the same name.
 */
export function checkFlags(schema: z.ZodType, input: unknown, names: Record<string, string> = {}): void {
  const nameOf = (field: string): string => names[field] ?? flagOf(field);
  try {
    parse(schema, input);
  } catch (error) {
    const message = (error as BerthError).message
      .replace(/^([a-z]\w*)(\[\d+\])?\.?(\S*): /gm, (_, field: string, index = '', rest: string) => {
        const nth = field === 'bundles' && index ? `#${Number(index.slice(1, -1)) + 1}` : '';
        return `${[nameOf(field), nth, rest.replace(/^\["|"\]$/g, '')].filter(Boolean).join(' ')}: `;
      })
      .replace(/(?<=combined with |at least |needs )[a-z]\w+(?=,|$)/gm, nameOf);
    throw new BerthError('invalid', message);
  }
}

/** For a `catch`: what only the cluster can refuse is told by its flag too. */
export function throwWithFlags(error: unknown): never {
  if (!(error instanceof BerthError)) throw error;
  const message = error.message.replace(/^(after\w*|max[A-Z]\w*|tasks|priority|timeout)(?=: )/, (field) =>
    field === 'tasks' ? '--task' : flagOf(field),
  );
  throw message === error.message ? error : new BerthError(error.code, message);
}
