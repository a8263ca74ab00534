import { InvalidArgumentError, type Command } from 'commander';
import { repeated } from '../flags.js';

export interface SweepFlags {
  each?: string;
  eachFormat?: string;
  grid?: string[];
}

function oneFile(typed: string, earlier?: string): string {
  if (earlier !== undefined)
    throw new InvalidArgumentError('Expected one file; for combinations, add --grid.');
  if (typed === '') throw new InvalidArgumentError('Expected a file, or - for standard input.');
  return typed === '/dev/stdin' ? '-' : typed;
}

export function addSweepFlags(command: Command): Command {
  return command
    .option(
      '--each <file>',
      'run a task for each line, CSV row or JSON line, with its values for {} or {column}; - is standard input',
      oneFile,
    )
    .option('--each-format <format>', "lines, csv or json (default: by the file's name, and the command)")
    .option(
      '--grid <name=values>',
      'run a task for each combination, such as lr=0.1,0.01 or seed=1..3, with its value for {name} (repeatable)',
      repeated,
    );
}

export const isSweep = ({ each, grid }: SweepFlags): boolean => each !== undefined || grid !== undefined;
