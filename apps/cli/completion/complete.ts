import { Option, type Command } from 'commander';
import { shortened } from '../output/format.js';
import { plain } from '../output/print.js';
import { optionNamed, placeAfter, wordsOf, type Place } from './line.js';
import { valuesOf, type Offer, type Values } from './values.js';

/**
 * What no shell reads as anything but itself. A job's name is someone else's text, and whatever is completed will be
 * run, so a job with any other name is offered by its id alone.
 */
const LITERAL = /^[\p{L}\p{N}_][\p{L}\p{N}_.,:@+/-]*$/u;
const MEANING_LENGTH = 70;

export interface Completion {
  kind: 'words' | 'files' | 'folders';
  offers: Offer[];
}

function flagsOf(command: Command): Offer[] {
  return command
    .createHelp()
    .visibleOptions(command)
    .flatMap(({ long, description }) => (long ? { word: long, meaning: description } : []));
}

function commandsOf(command: Command): Offer[] {
  const help = command.createHelp();
  return help
    .visibleCommands(command)
    .map((one) => ({ word: one.name(), meaning: help.subcommandDescription(one) }));
}

/** `lead` is the start of the word that is not the value's, such as `--state=running,`. */
async function completeValue(values: Values | undefined, lead: string, typed: string): Promise<Completion> {
  if (typeof values === 'string') return { kind: values, offers: [] };
  const offers = ((await values?.(typed)) ?? []).filter(({ word }) => LITERAL.test(word));
  return { kind: 'words', offers: offers.map((offer) => ({ ...offer, word: lead + offer.word })) };
}

function completeAt({ command, awaited, isForeign }: Place, word: string): Promise<Completion> | Completion {
  if (isForeign) return { kind: 'files', offers: [] };
  const [, flag] = /^(--[^=]+)=/.exec(word) ?? [];
  const isValue = awaited instanceof Option && awaited.required;
  if (!isValue && !flag && word.startsWith('-')) return { kind: 'words', offers: flagsOf(command) };
  const of = flag && !isValue ? optionNamed(command, flag) : awaited;
  if (!of)
    return { kind: 'words', offers: command.commands.length > 0 ? commandsOf(command) : flagsOf(command) };
  const start = of instanceof Option ? Math.max(word.indexOf('='), word.lastIndexOf(',')) + 1 : 0;
  return completeValue(valuesOf(command, of), word.slice(0, start), word.slice(start));
}

/** `line` ends at the cursor. `worker` is the program that `berth worker` hands its arguments to. */
export async function complete(program: Command, line: string, worker?: Command): Promise<Completion> {
  const words = wordsOf(line).slice(1);
  const word = words.pop() ?? '';
  const place = placeAfter(program, words, (command) => (command.name() === 'worker' && worker) || command);
  const { kind, offers } = await completeAt(place, word);
  const distinct = new Map(offers.toReversed().map((offer) => [offer.word, offer]));
  return { kind, offers: [...distinct.values()].reverse().filter((offer) => offer.word.startsWith(word)) };
}

/** Bash breaks words at `=` and `:` too, and replaces only the `last` part. */
export function formatCompletion({ kind, offers }: Completion, line: string, last?: string): string {
  const word = wordsOf(line).at(-1) ?? '';
  const kept = last !== undefined && word.endsWith(last) ? word.length - last.length : 0;
  const lines = offers.map(
    ({ word, meaning = '' }) => `${word.slice(kept)}\t${shortened(plain(meaning), MEANING_LENGTH)}`,
  );
  return `${[kind, ...lines].join('\n')}\n`;
}
