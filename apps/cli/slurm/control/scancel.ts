import type { BerthClient } from '#client';
import { formatIndexes, numberOfJob, parse, signalInput, type SignalName } from '#contracts';
import type { Target } from '../job-ids.js';
import { refuse } from '../messages.js';
import { Options, splitList, Syntax } from '../options/getopt.js';
import { checkClusters, filterOf } from '../reports/job-filter.js';
import { queuedRows, rowsOfTargets, type JobRow } from '../reports/job-rows.js';
import { forEachTarget, outlastOwnSignal, targetsNamed } from './each-job.js';

const FILTERS = [
  'account|A=',
  'jobname=',
  'me',
  'name|n=',
  'nodelist|w=',
  'partition|p=',
  'state|t=',
  'user|u=',
];
const SYNTAX = new Syntax(
  'scancel [OPTIONS] [JOB ...]',
  [...FILTERS, 'batch|b', 'clusters|M=', 'ctld', 'full|f', 'quiet|Q', 'signal|s=', 'verbose|v'].sort(),
);

/** An array of which every row passes is taken whole, so that no task that starts meanwhile is missed. */
function targetsOf(rows: JobRow[], passes: (row: JobRow) => boolean, named: readonly Target[]): Target[] {
  const inPart = new Set([
    ...rows.filter((row) => !passes(row)).map(({ job }) => job.id),
    ...named.flatMap(({ job, tasks }) => (tasks ? job : [])),
  ]);
  const chosen = new Map<string, string[]>();
  for (const { job, index, waiting } of rows.filter(passes)) {
    if (!chosen.has(job.id)) chosen.set(job.id, []);
    if (inPart.has(job.id)) chosen.get(job.id)?.push(waiting ? formatIndexes(waiting) : String(index));
  }
  return [...chosen].map(([job, tasks]) => ({
    typed: String(numberOfJob(job)),
    job,
    tasks: tasks.join() || undefined,
  }));
}

/** As in Slurm, it is for the tasks of steps, unless `--batch` or `--full` brings in the script. */
async function send(
  client: BerthClient,
  options: Options,
  signal: SignalName,
  { job, tasks }: Target,
): Promise<void> {
  const { shape } = await client.query('job.get', { job });
  const script = { job, signal, tasks: shape === 'gang' ? 0 : tasks };
  if (options.has('full')) await client.command('job.signal', script);
  else if (options.has('batch')) return void (await client.command('job.signal', { ...script, to: 'main' }));
  await client.command('job.signal', { job, signal, tasks, to: 'exec' });
}

async function cancel(client: BerthClient, targets: Target[], force: boolean): Promise<number> {
  const isWhole = ({ tasks, step }: Target): boolean =>
    targets.length > 1 && !tasks && !step && !process.env.BERTH_JOB_TOKEN;
  await client.cancel(
    targets.filter(isWhole).map(({ job }) => job),
    { force },
  );
  const others = targets
    .filter((target) => !isWhole(target))
    .sort((a, b) => numberOfJob(b.job) - numberOfJob(a.job));
  return forEachTarget(others, ({ job, tasks }) => client.command('job.cancel', { job, tasks, force }));
}

export async function scancel(words: string[]): Promise<number> {
  const { given, rest } = SYNTAX.read(words);
  const options = new Options(given);
  const signal = options.read('signal', (typed) => parse(signalInput, typed));
  const ids = rest.flatMap((word) => word.split(/\s+/)).flatMap(splitList);
  const isFiltered = FILTERS.some((spelled) => options.has(spelled.replace(/\W.*/, '')));
  if (ids.length === 0 && !isFiltered) refuse('No job identification provided');
  checkClusters(options);
  outlastOwnSignal(signal);
  const { client, targets: named, exitCode } = await targetsNamed(ids);
  let targets = named;
  if (isFiltered) {
    // A token may cancel its colleagues' jobs, which in Slurm a filter by state or name never reaches.
    const { owner, passes } = await filterOf(client, options, ids.length === 0);
    targets = targetsOf(
      await (ids.length > 0 ? rowsOfTargets(client, named) : queuedRows(client, { owner })),
      passes,
      named,
    );
  }
  if (signal && signal !== 'KILL')
    return (await forEachTarget(targets, (target) => send(client, options, signal, target))) || exitCode;
  return (await cancel(client, targets, signal === 'KILL')) || exitCode;
}
