import { InvalidArgumentError, type Command } from 'commander';
import { BerthError, commands, durationMs, type Input } from '#contracts';
import { checkFlags, wholeNumber, throwWithFlags } from '../flags.js';
import { examples } from '../help.js';
import { changeJobs, describeUpdate } from '../jobs/changes.js';
import { JOB_HELP, jobArguments } from '../jobs/job-argument.js';
import {
  addResourceFlags,
  RESOURCE_FLAG_NAMES,
  resourceFieldsOf,
  type ResourceFlags,
} from '../jobs/resource-flags.js';

type Flags = ResourceFlags &
  Pick<Input<'job.update'>, 'priority' | 'timeout' | 'maxRunning' | 'maxFailures'> & { json?: boolean };

const isNone = (typed: string): boolean => typed.trim().toLowerCase() === 'none';

// The API lifts a limit that is 0. Someone who types 0 may mean the very opposite.
function limit(typed: string): number {
  if (isNone(typed)) return 0;
  if (/^\d{1,15}$/.test(typed) && Number(typed) > 0) return Number(typed);
  throw new InvalidArgumentError('Expected a whole number from 1, or "none" for no limit.');
}

function timeout(typed: string): string | number {
  if (isNone(typed)) return 0;
  if (durationMs.safeParse(typed).data !== 0) return typed;
  throw new InvalidArgumentError('Expected a time above zero, or "none" for no timeout.');
}

export function register(program: Command): void {
  const command = program
    .command('update')
    .summary("Change a job's priority, timeout, limits or resources")
    .description(
      'Change jobs that have not ended. A new timeout also applies to running tasks. New resources apply only to tasks that start from now on.',
    )
    .argument('<job...>', JOB_HELP, jobArguments)
    .option('--priority <n>', 'higher goes first, within the project', wholeNumber)
    .option('--timeout <duration>', "counted from each attempt's start, or none", timeout)
    .option('--max-running <n>', 'run at most n tasks at once, or none', limit)
    .option('--max-failures <n>', 'cancel the rest once n tasks have failed, or none', limit)
    .option('--json', 'print the changed jobs as a JSON array')
    .optionsGroup('What each task needs, from now on:');
  addResourceFlags(command)
    .addHelpText(
      'after',
      examples(
        'berth update train --timeout 12h',
        'berth update $id --priority 10 --max-running none',
        'berth update sweep --memory 16Gi --gpu-model H100',
      ),
    )
    .action((jobs: string[], flags: Flags) => {
      const { priority, timeout, maxRunning, maxFailures } = flags;
      const update = { priority, timeout, maxRunning, maxFailures, ...resourceFieldsOf(flags) };
      if (Object.values(update).every((value) => value === undefined))
        throw new BerthError('invalid', 'nothing to change is given, as in: berth update JOB --timeout 2h');
      checkFlags(commands['job.update'].input.omit({ job: true }), update, RESOURCE_FLAG_NAMES);
      return changeJobs(jobs, flags.json, {
        send: (client, job) => client.command('job.update', { job, ...update }).catch(throwWithFlags),
        describe: describeUpdate,
      });
    });
}
