/** Reads a berth.toml into the values that commander would have made of the same flags. */
import { type Command, InvalidArgumentError, type Option } from 'commander';
import { parse, TomlError } from 'smol-toml';
import { didYouMean, invalid } from '#contracts';
import type { JobFlags } from '../jobs/job-flags.js';

/** With those that `berth run` has besides a job's. */
export type RunFlags = JobFlags & { detach?: boolean };

const COMMAND_LINE_ONLY = ['shell', 'defaults', 'unset', 'dryRun', 'json'];
/** As a job's YAML spells them. */
const PLURALS = new Map([
  ['resources', 'resource'],
  ['secrets', 'secret'],
  ['claims', 'claim'],
  ['mounts', 'mount'],
]);
const TABLES = ['env', 'resource', 'grid'];
/** Anywhere else 1.10 may be text, of which a parser keeps only 1.1. */
const FRACTIONS = ['cpu', 'gpu', 'resource', 'memory', 'maxMemory', 'gpuMemory', 'timeout', 'grace', 'lease'];

const folded = (key: string): string => key.replace(/[-_]/g, '').toLowerCase();

function findOption(command: Command, key: string): Option | undefined {
  const wanted = PLURALS.get(folded(key)) ?? folded(key);
  // A flag that exists only as --no-stdin is also `stdin = false`.
  return (
    command.options.find((option) => folded(option.name()) === wanted) ??
    command.options.find((option) => folded(option.attributeName()) === wanted)
  );
}

/** The flag that a key stands for, in kebab, snake or camel case. */
export function optionOf(command: Command, key: string): Option {
  const option = findOption(command, key);
  if (option) return option;
  const names = command.options
    .map((known) => known.name())
    .filter((name) => !COMMAND_LINE_ONLY.includes(name));
  const advice = didYouMean(key, names) || '; the keys are the flags of "berth run", at the top of the file';
  throw invalid(`unknown key ${JSON.stringify(key)}${advice}`);
}

function isTable(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value) && !(value instanceof Date);
}

function textOf(key: string, value: unknown, option: Option): string {
  if (typeof value === 'string' || typeof value === 'bigint') return String(value);
  if (typeof value === 'number' && FRACTIONS.includes(option.attributeName())) return String(value);
  if (typeof value === 'boolean' && key.includes('.')) return String(value);
  if (typeof value === 'number' || value instanceof Date)
    throw invalid(`${key}: put the value in quotes, so that it stays as it is written`);
  throw invalid(`${key}: expected text or a number, as for ${option.flags}`);
}

/** One text for each time that the flag would be given. */
function argumentsOf(command: Command, key: string, value: unknown, option: Option): string[] {
  if (!isTable(value) || !TABLES.includes(option.name()))
    return [value].flat().map((item) => textOf(key, item, option));
  return Object.entries(value).map(([name, item]) => {
    if (/^[a-z]/.test(name) && findOption(command, name))
      throw invalid(`${key}.${name}: is a flag, but stands in the table [${key}]; move it above that line`);
    if (name.includes('=')) throw invalid(`${key}.${name}: a name cannot contain "="`);
    const text = (value: unknown): string => textOf(`${key}.${name}`, value, option);
    if (option.name() !== 'grid' || !Array.isArray(item)) return `${name}=${text(item)}`;
    return `${name}=${item.map((value) => text(value).replaceAll(',', '\\,')).join()}`;
  });
}

function valueOf(command: Command, key: string, value: unknown, option: Option): unknown {
  const name = option.attributeName();
  if (!option.required) {
    if (typeof value !== 'boolean') throw invalid(`${key}: expected true or false, without quotes`);
    if (folded(key) === folded(name) || !option.negate) return value;
    return value ? false : undefined;
  }
  const canBeOff = command.options.some((other) => other.negate && other.attributeName() === name);
  if (typeof value === 'boolean' && canBeOff) return value ? undefined : false;
  const texts = argumentsOf(command, key, value, option);
  let parsed: unknown;
  for (const text of texts) {
    try {
      parsed = option.parseArg ? option.parseArg(text, parsed) : text;
    } catch (error) {
      throw error instanceof InvalidArgumentError
        ? invalid(`${key}: "${text}" is invalid. ${error.message}`)
        : error;
    }
  }
  if (texts.length > 1 && !Array.isArray(parsed)) throw invalid(`${key}: takes one value, not a list`);
  return parsed;
}

function adviceFor(line: string): string {
  if (line.includes('\u00a0')) return '; it has a no-break space, so type it again';
  return /^\s*[\w.-]+\s*=\s*[^\s"'[{]/.test(line) ? '; text needs quotes, as in memory = "4Gi"' : '';
}

function parseToml(text: string): Record<string, unknown> {
  const lines = text.split(/\r\n?|\n/);
  try {
    return parse(lines.join('\n'), { integersAsBigInt: true });
  } catch (error) {
    if (!(error instanceof TomlError)) throw error;
    const [cause = ''] = error.message.replace('Invalid TOML document: ', '').split('\n');
    const advice = cause.includes('redefine') ? '' : adviceFor(lines[error.line - 1] ?? '');
    throw invalid(`line ${error.line}: ${cause}${advice}`);
  }
}

/** The flags in a file's text, and for each the key that set it. */
export function readDefaults(
  command: Command,
  text: string,
): { flags: RunFlags; keys: Record<string, string> } {
  const flags: Record<string, unknown> = {};
  const keys: Record<string, string> = {};
  for (const [key, value] of Object.entries(parseToml(text))) {
    const option = optionOf(command, key);
    const name = option.attributeName();
    if (COMMAND_LINE_ONLY.includes(name)) throw invalid(`${key}: can be given only on the command line`);
    if (name in keys) throw invalid(`${key}: is already set by ${keys[name]}`);
    keys[name] = key;
    const parsed = valueOf(command, key, value, option);
    if (parsed !== undefined) flags[name] = parsed;
  }
  return { flags, keys };
}
