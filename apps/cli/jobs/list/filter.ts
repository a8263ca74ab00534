// The flags with which `berth jobs` and `berth cancel` choose jobs.
import { Option, type Command } from 'commander';
import type { BerthClient, CallOptions } from '#client';
import { jobState, queries, type Input } from '#contracts';
import { checkFlags, choice, listed } from '../../flags.js';

export interface FilterFlags {
  mine?: boolean;
  owner?: string;
  name?: string;
  state?: string[];
  project?: string;
  group?: string;
  search?: string;
}

export type JobFilter = Input<'job.list'>;

export const UNFINISHED = ['PENDING', 'RUNNING'] as const;

export function addFilterFlags(command: Command, states: readonly string[]): Command {
  return command
    .addOption(new Option('--mine', 'only your own jobs').conflicts('owner'))
    .option('--owner <name>', 'only the jobs of this user or token')
    .option('--name <name>', 'only jobs with exactly this name')
    .option('--state <state>', `only ${states.join(', ')} (repeatable)`, listed)
    .option('--project <project>', 'only this project')
    .option('--group <name>', 'only jobs in this group')
    .option('--search <text>', 'only jobs with this in their id, name or command');
}

/** All but `--mine`, which needs the cluster. Throws `invalid`. */
export function filterOf({ owner, name, state, project, group, search }: FilterFlags): JobFilter {
  const states = state?.map((typed) => choice('--state', typed, jobState.options));
  const filter = { states, owner, name, project, group, search };
  checkFlags(queries['job.list'].input, filter);
  return filter;
}

export async function withOwner(
  client: BerthClient,
  filter: JobFilter,
  { mine }: FilterFlags,
  options?: CallOptions,
): Promise<JobFilter> {
  return mine ? { ...filter, owner: (await client.query('whoami', {}, options)).actor } : filter;
}
