import { resolve } from 'node:path';
import type { Command } from 'commander';
import { toolchainOf, withAbsolutePaths, type Table } from '#client';
import { BerthError, jobFields, jobInput, own, type JobInput } from '#contracts';
import { checkFlags, count, listed, repeated, splitPair, wholeNumber } from '../flags.js';
import { addSweepFlags, type SweepFlags } from '../sweeps/sweep-flags.js';
import { addResourceFlags, RESOURCE_FLAG_NAMES, resourceFieldsOf } from './resource-flags.js';

type Respelled =
  'command' | 'shell' | 'env' | 'resources' | 'secrets' | 'claims' | 'toolchain' | 'pty' | 'mounts';

export type JobFlags = Omit<JobInput, Respelled> &
  SweepFlags & {
    shell?: string | true;
    env?: string[];
    resource?: string[];
    secret?: string[];
    claim?: string[];
    mount?: JobInput['mounts'];
    toolchain?: boolean;
    pty?: JobInput['pty'] | boolean;
    exportEnv?: boolean;
    defaults?: string | false;
    unset?: string[];
  };

/** Ids may come joined by commas, or on lines of their own as from `"$(cat ids)"`. */
function jobList(typed: string, earlier: string[] = []): string[] {
  for (const job of typed.trim().split(/\s*[,\n]\s*/)) earlier.push(job);
  return earlier;
}

export const SIGNAL_TARGET_HELP =
  'main for only the first process, or exec for the commands of "berth exec" (default: those that handle it)';

export function addJobFlags(command: Command): Command {
  addResourceFlags(command.optionsGroup('What each task needs:'), { isNewJob: true });
  return addSweepFlags(command.optionsGroup('How many, and where:'))
    .option(
      '--array <tasks>',
      'run independent tasks: how many, or indexes such as 1-100, 3,7,12 or 0-99:2; of a sweep, only those rows',
    )
    .option('--max-running <n>', 'run at most n tasks at once', count)
    .option('--max-failures <n>', 'cancel the rest once n tasks have failed', count)
    .option('--gang <n>', 'run n tasks that start, fail and restart together', count)
    .option('--strategy <strategy>', 'for a gang: PACK, SPREAD, STRICT_PACK or STRICT_SPREAD (default: PACK)')
    .option('--ends-with-leader', 'for a gang: when task 0 succeeds, stop the others and succeed')
    .option('--group <name>', 'run inside a placement group')
    .option('--bundle <index>', 'run inside one bundle of the group, counted from 0', count)
    .optionsGroup('When (each takes jobs by id or name, and is repeatable):')
    .option('--after <job>', 'once it has succeeded', jobList)
    .option('--after-any <job>', 'once it has ended, in any way', jobList)
    .option('--after-failed <job>', 'once it has ended with a failed task', jobList)
    .option('--after-each <job>', 'each task once its task of the same index has succeeded', jobList)
    .optionsGroup('In a container image:')
    .option(
      '--image <reference>',
      'a name in a registry, or oci:PATH, oci-archive:PATH, docker-archive:PATH or dir:PATH on the nodes',
    )
    .option('--entrypoint <program>', `in place of the image's entry point and command; "" for none`)
    .option(
      '--mount <source[:target][:ro]>',
      "show a path of the node in the image; a quoted ~ is the task's home (repeatable)",
      repeated,
    )
    .optionsGroup('How it runs:')
    .option('--shell [line]', "run the line through /bin/sh -c, and not through an image's entry point")
    .option(
      '-e, --env <name[=value]>',
      'set a variable; a bare name passes on your value (repeatable)',
      repeated,
    )
    .option('--secret <name>', 'a variable whose value the worker supplies (repeatable)', listed)
    .option(
      '--toolchain',
      'pass on your PATH, virtualenv and library paths (default: without a workdir or an image)',
    )
    .option('--no-toolchain', "use only the worker's")
    .option('--export-env', 'pass on your whole environment, which stays out of the ledger')
    .option('--port', 'give each task a free port, in BERTH_TASK_PORT')
    .option('--job-token', 'let its tasks look at, signal, requeue, cancel and enter this job')
    .option('--output <pattern>', 'also write the output to files on the node, such as logs/{job}-{task}.log')
    .option(
      '--cwd <path>',
      "where it runs (default: the top of the workdir, the image's folder, or this one)",
    )
    .option('--workdir <folder>', 'ship a folder to the workers, without what git would ignore')
    .option(
      '--collect <glob>',
      'keep only these results of the workdir (repeatable; default: all that is new or changed)',
      (glob: string, earlier?: string[] | false) => repeated(glob, earlier || []),
    )
    .option('--no-collect', 'keep no results')
    .option('--timeout <duration>', 'stop an attempt after this long, such as 90s or 1h30m')
    .option('--grace <duration>', 'between SIGTERM and SIGKILL (default: 10s)')
    .option('--signal <signal@time>', 'a warning before a timeout, drain or preemption, such as USR1@90s')
    .option('--signal-to <processes>', SIGNAL_TARGET_HELP)
    .option(
      '--retries <n>',
      'how often a failed task is run again, after a backoff and elsewhere if it can be (default: 0)',
      count,
    )
    .option('--at-most-once', 'never rerun a task that may have started')
    .option(
      '--lease <duration>',
      "how long a task may run without contact with the cluster before it is paused (default: the cluster's, 2m)",
    )
    .option(
      '--allow-overlap',
      'never pause a task, and rerun it as soon as its node is dead, though it may still run',
    )
    .optionsGroup('Options:')
    .option('--name <name>', 'a name to show in lists')
    .option('--project <project>', 'the project that the job belongs to')
    .option('--priority <n>', 'higher goes first, within the project (default: 0)', wholeNumber)
    .option('--preemptible', 'let more urgent work stop its tasks, which then wait again and spend no retry')
    .option('--hold', 'start nothing until "berth release"')
    .option('--defaults <file>', 'take default flags from this file (default: the nearest berth.toml)')
    .option('--no-defaults', 'read no berth.toml')
    .option('--unset <key>', 'leave out one default of berth.toml (repeatable)', listed);
}

/** Reads `NAME=value`, or a bare `NAME` that stands for the submitter's value. `field` names the list in errors. */
export function variablesOf(field: string, list: string[]): Record<string, string> {
  return Object.fromEntries(
    list.map((typed) => {
      if (typed.includes('=')) return splitPair(field, typed);
      const value = own(process.env, typed);
      if (value !== undefined) return [typed, value];
      throw new BerthError(
        'invalid',
        `${field}: ${typed} is not set here; give it a value, as in ${typed}=1`,
      );
    }),
  );
}

/** Nodes that have the submitter's folder most likely have the submitter's programs too. An image has its own. */
export function toolchainFor(job: {
  toolchain?: boolean;
  workdir?: unknown;
  image?: unknown;
}): JobInput['toolchain'] {
  return (job.toolchain ?? (job.workdir ?? job.image) === undefined) ? toolchainOf(process.env) : undefined;
}

function terminalVariables(): Record<string, string> {
  return variablesOf(
    '--pty',
    ['TERM', 'COLORTERM'].filter((name) => process.env[name]),
  );
}

/** A job runs where it was submitted, unless it brings its own folder. */
export function cwdOf(job: {
  cwd?: string;
  workdir?: unknown;
  image?: unknown;
}): Pick<JobInput, 'cwd' | 'cwdIsDefault'> {
  const { cwd, workdir, image } = job;
  if (workdir !== undefined || cwd === '') return { cwd };
  return {
    cwd: resolve(cwd ?? '.'),
    ...(image !== undefined && cwd === undefined && { cwdIsDefault: true }),
  };
}

/** Stands for a folder's digest while a job is checked, so that a mistake is told before a long upload. */
export const PENDING_DIGEST = '0'.repeat(64);

export function pendingParameters({ rows, columns }: Table): JobInput['parameters'] {
  return { digest: PENDING_DIGEST, rows, columns };
}

/** The fields that flags stand for, unchecked and without a command. */
export function fieldsOf({ env, secret, pty, mount, ...flags }: JobFlags): JobInput {
  const fields = Object.entries(flags).filter(([name]) => name in jobFields.shape && name !== 'shell');
  return {
    ...Object.fromEntries(fields),
    ...resourceFieldsOf(flags),
    ...withAbsolutePaths({ image: flags.image, mounts: mount }, process.cwd(), process.env.HOME),
    ...cwdOf(flags),
    workdir: flags.workdir === undefined ? undefined : PENDING_DIGEST,
    pty: typeof pty === 'object' ? pty : undefined,
    toolchain: pty ? { ...toolchainFor(flags), ...terminalVariables() } : toolchainFor(flags),
    env: env && variablesOf('--env', env),
    secrets: secret,
  };
}

export function uncheckedJobOf(words: string[], { shell, ...flags }: JobFlags): JobInput {
  const line = typeof shell === 'string' ? [shell, ...words] : words;
  if (line.length === 0 && shell === undefined && flags.image !== undefined) return fieldsOf(flags);
  if (line.length === 0)
    throw new BerthError('invalid', 'no command is given, as in: berth run -- echo hello');
  return {
    ...fieldsOf(flags),
    ...(shell === undefined ? { command: line } : { shell: line.join(' ') }),
  };
}

export function jobOf(words: string[], flags: JobFlags): JobInput {
  const job = uncheckedJobOf(words, flags);
  const names = { command: 'the command', secrets: '--secret', mounts: '--mount', ...RESOURCE_FLAG_NAMES };
  checkFlags(jobInput, job, names);
  return job;
}
