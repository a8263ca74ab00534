import { basename } from 'node:path';
import { isOwnReservation, THREAD_COUNTS, type BerthClient, type JobInput } from '#client';
import { arrayInput, countIndexes, formatIndexes, numberOfJob, parse, type IndexRange } from '#contracts';
import { exportEnvironment, packEnvironment } from '../../export-environment.js';
import { clientFor } from '../job-ids.js';
import { printLines, refuse, say } from '../messages.js';
import { scriptVariablesOf } from '../node/script-copy.js';
import { Options, type Given } from '../options/getopt.js';
import { givenByVariables, jobOptionsOf, syntaxOf } from '../options/job-options.js';
import { oneOf, positive } from '../options/values.js';
import { checkRequest, requestOf, submitRequest } from './request.js';
import { directivesOf, readScript, type Script } from './script.js';
import { arrayVariablesOf, defined, exportsOf } from './variables.js';

/** Such as `0-99:2%10`. Unlike in Berth, a bare number is an index. */
function arrayOf(typed: string): { indexes: string; ranges: IndexRange[]; maxRunning?: number } {
  const [, list = '', throttle] = /^\[?(.*?)(?:%(.*?))?\]?$/s.exec(typed) ?? [];
  const indexes = list.replace(/^\d+(?=,|$)/, '$&-$&');
  const ranges = parse(arrayInput, indexes);
  // Without a throttle, an array whose only index is 0 would pass for a single task.
  const lone = formatIndexes(ranges) === '0' ? 1 : undefined;
  const maxRunning =
    throttle === undefined || throttle === '0' ? lone : Math.min(positive(throttle), countIndexes(ranges));
  return { indexes, ranges, maxRunning };
}

function scriptFor(wrap: string | undefined, path: string | undefined): Promise<Script> | Script {
  if (wrap === undefined) return readScript(path);
  if (path !== undefined)
    refuse(`--wrap: cannot be combined with a script or arguments, such as ${JSON.stringify(path)}`);
  return { label: 'wrap', bytes: Buffer.from(`#!/bin/sh\n${wrap}\n`) };
}

/** The command line wins over variables, and those over the script. */
function optionsOf(script: Script, commandLine: Given[]): Options {
  const directives = directivesOf(script, syntaxOf('sbatch'));
  const options = jobOptionsOf([
    ...directives.given,
    ...givenByVariables('sbatch', process.env),
    ...commandLine,
  ]);
  if (directives.foreign && !options.has('ignore-pbs'))
    refuse(
      `${directives.foreign}: is not supported: only #SBATCH lines are read; say --ignore-pbs to pass over this one`,
    );
  if (!options.has('quiet')) directives.remarks.forEach(say);
  return options;
}

/** The script travels with the environment, which is stored beside the ledger and only for the job's workers. */
function environmentOf(options: Options, script: Script): Buffer {
  const { all, named } = exportsOf(options);
  const env = all ? process.env : {};
  const isSet = (name: string): boolean => name in named || (name in env && !isOwnReservation(name, env));
  // Inside a job they describe that job.
  const slurms = Object.entries(process.env.SLURM_JOB_ID ? {} : process.env).filter(([name]) =>
    name.startsWith('SLURM_'),
  );
  const { TMPDIR: temporary } = { ...(process.env.BERTH_JOB_ID ? {} : env), ...named };
  return packEnvironment(env, {
    ...defined(Object.fromEntries(slurms)),
    ...named,
    // The script's copy goes in the attempt's own folder, which the worker gives in place of one that does not exist.
    ...defined({ TMPDIR: '', SLURM_BRIDGE_TMPDIR: temporary }),
    SLURM_BRIDGE_DEFAULTS: THREAD_COUNTS.filter((name) => !isSet(name)).join(),
    ...scriptVariablesOf(script.bytes),
  });
}

function batchFieldsOf(options: Options, request: JobInput): JobInput {
  const array = options.read('array', arrayOf);
  if (array && request.gang)
    options.refuse('array', 'is not supported with several nodes; submit a job for each index');
  return {
    ...request,
    array: array?.indexes,
    maxRunning: array?.maxRunning,
    atMostOnce: options.last('requeue', 'no-requeue')?.name === 'no-requeue',
    env: {
      ...request.env,
      ...(array && arrayVariablesOf(array.ranges)),
      ...defined({
        SLURM_OPEN_MODE: options.read('open-mode', oneOf('append', 'truncate')),
        SLURM_BRIDGE_INPUT: options.text('input'),
        SLURM_BRIDGE_OUTPUT: options.text('output') || (array ? 'slurm-%A_%a.out' : 'slurm-%j.out'),
        SLURM_BRIDGE_ERROR: options.text('error') || undefined,
      }),
    },
  };
}

/** The highest of its tasks' codes, where any other end than an exit counts as 1. */
async function awaitExitCode(client: BerthClient, id: string): Promise<number> {
  const { state, shape, failure } = await client.wait(id);
  if (state === 'SUCCEEDED') return 0;
  const codeOf = (end: { reason?: string; exitCode?: number | null }): number =>
    (end.reason === 'EXITED' && end.exitCode) || 1;
  let code = failure ? codeOf(failure) : 1;
  if (shape === 'array')
    for await (const task of client.tasks(id, { states: ['FAILED'], limit: 1000 }))
      code = Math.max(code, codeOf(task));
  return code;
}

export async function sbatch(words: string[]): Promise<number> {
  const { given, rest } = syntaxOf('sbatch').read(words, true);
  const [path, ...args] = rest;
  const wrap = new Options(given).text('wrap');
  const script = await scriptFor(wrap, path);
  const options = optionsOf(script, given);
  const environment = environmentOf(options, script);
  const client = clientFor();
  const title = wrap === undefined ? (path ?? 'sbatch') : 'wrap';
  const request = batchFieldsOf(options, await requestOf(client, options, basename(title), [title, ...args]));
  checkRequest(options, request);
  if (options.has('test-only')) return (say('the job is valid, and was not submitted'), 0);
  const job = await submitRequest(client, options, {
    ...request,
    environment: await exportEnvironment(client, environment),
  });
  if (options.has('parsable')) await printLines([String(numberOfJob(job))]);
  else if (!options.has('quiet')) await printLines([`Submitted batch job ${numberOfJob(job)}`]);
  return options.has('wait') ? awaitExitCode(client, job) : 0;
}
