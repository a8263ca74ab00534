import type { Command } from 'commander';
import { hasEnded, type BerthClient } from '#client';
import {
  BerthError,
  commands,
  counted,
  countIndexes,
  formatLost,
  invalid,
  parseIndexes,
  type Input,
} from '#contracts';
import { connect } from '../connect.js';
import { checkFlags, throwWithFlags } from '../flags.js';
import { examples } from '../help.js';
import { confirmOthersJobs } from '../jobs/confirm.js';
import { JOB_HELP, jobArguments } from '../jobs/job-argument.js';
import {
  addFilterFlags,
  filterOf,
  UNFINISHED,
  withOwner,
  type FilterFlags,
  type JobFilter,
} from '../jobs/list/filter.js';
import { bare, unfinishedJobs, type BareJob } from '../jobs/list/read.js';
import { report } from '../output/errors.js';
import { printJsonArray } from '../output/listing.js';
import { note, print } from '../output/print.js';

interface Flags extends FilterFlags {
  task?: string;
  reason?: string;
  force?: boolean;
  yes?: boolean;
  json?: boolean;
}

/** What became of a job. `ended`: it had, before it could be cancelled. */
interface Cancelled {
  id: string;
  result: 'cancelled' | 'stopping' | 'ended';
  lost?: number;
}

/** Past this many, the jobs that a filter chose are only counted. */
const TOLD_JOBS = 20;
const LOOKUPS_AT_ONCE = 32;

/** Nothing if jobs are named instead. */
function checkChoice(typed: string[], flags: Flags): JobFilter | undefined {
  const filter = filterOf(flags);
  const isFiltered = flags.mine || Object.values(filter).some((value) => value !== undefined);
  if (flags.task !== undefined && typed.length !== 1) throw invalid('--task: needs exactly one job');
  if (typed.length > 0 && isFiltered) throw invalid('name jobs or give filters, but not both');
  if (typed.length > 0) return undefined;
  if (!isFiltered) throw invalid('name a job to cancel, or give a filter such as --mine or --name');
  // Most likely a variable that is not set.
  if (filter.search?.trim() === '') throw invalid('--search: is empty, and would match every job');
  const states = UNFINISHED.filter((state) => filter.states?.includes(state) ?? true);
  if (states.length === 0) throw invalid('--state: only pending and running jobs can be cancelled');
  return { ...filter, states };
}

async function namedJobs(client: BerthClient, typed: string[]): Promise<BareJob[]> {
  const lookUp = async (reference: string): Promise<BareJob[]> => {
    try {
      return [bare(await client.query('job.get', { job: await client.findJob(reference) }))];
    } catch (error) {
      // One wrong id must not leave the other jobs running.
      if (!(error instanceof BerthError) || error.code !== 'unknown-job') throw error;
      report(error);
      return [];
    }
  };
  const jobs = new Map<string, BareJob>();
  for (let at = 0; at < typed.length; at += LOOKUPS_AT_ONCE)
    for (const job of (await Promise.all(typed.slice(at, at + LOOKUPS_AT_ONCE).map(lookUp))).flat())
      jobs.set(job.id, job);
  return [...jobs.values()];
}

async function cancelJobs(
  client: BerthClient,
  jobs: BareJob[],
  { force, reason }: Flags,
): Promise<Cancelled[]> {
  const unfinished = jobs.filter((job) => !hasEnded(job)).map(({ id }) => id);
  const cancelled = new Map(
    (await client.cancel(unfinished, { force, note: reason })).map((it) => [it.id, it]),
  );
  return jobs.map(({ id }) => {
    const found = cancelled.get(id);
    return { id, result: found ? (found.stopping ? 'stopping' : 'cancelled') : 'ended', lost: found?.lost };
  });
}

async function cancelTasks(client: BerthClient, input: Input<'job.cancel'>): Promise<Cancelled> {
  const { job, tasks } = input;
  const isAnyUnfinished = async (): Promise<boolean> =>
    (await client.query('task.list', { job, tasks, states: [...UNFINISHED], limit: 1 })).tasks.length > 0;
  try {
    const wasAnyUnfinished = await isAnyUnfinished();
    await client.command('job.cancel', input).catch(throwWithFlags);
    if (!wasAnyUnfinished) return { id: job, result: 'ended' };
    return { id: job, result: (await isAnyUnfinished()) ? 'stopping' : 'cancelled' };
  } catch (error) {
    if (!(error instanceof BerthError)) throw error;
    throw new BerthError(error.code, error.message.replace(/^tasks:/, '--task:'));
  }
}

const isOneTask = (tasks: string): boolean => countIndexes(parseIndexes(tasks)) === 1;
const nameTasks = (tasks: string): string => `${isOneTask(tasks) ? 'task' : 'tasks'} ${tasks}`;

function tellTasks(tasks: string, { id, result }: Cancelled): string {
  const [one, several] = {
    cancelled: ['was cancelled', 'were cancelled, unless they had ended'],
    stopping: ['is stopping', 'are stopping, unless they had ended'],
    ended: ['had already ended', 'had already ended'],
  }[result];
  return `${nameTasks(tasks)} of ${id} ${isOneTask(tasks) ? one : several}`;
}

async function tellJob(client: BerthClient, { id, result, lost }: Cancelled): Promise<string> {
  if (lost) return `${id} is being cancelled, but ${formatLost(lost)}`;
  if (result !== 'ended') return `${id} ${result === 'stopping' ? 'is stopping' : 'was cancelled'}`;
  const { state } = await client.query('job.get', { job: id });
  return `${id} had already ${state === 'CANCELLED' ? 'been ' : ''}${state.toLowerCase()}`;
}

function tellTotals(all: Cancelled[]): string {
  const count = (result: Cancelled['result']): number => all.filter((it) => it.result === result).length;
  const [stopping, ended] = [count('stopping'), count('ended')];
  const lost = all.reduce((sum, it) => sum + (it.lost ?? 0), 0);
  return [
    `cancelled ${counted(all.length - ended, 'job')}`,
    stopping > 0 && `${stopping} of them ${stopping === 1 ? 'is' : 'are'} still stopping`,
    lost > 0 && formatLost(lost),
    ended > 0 && `${ended} more had already ended`,
  ]
    .filter(Boolean)
    .join('; ');
}

async function cancel(typed: string[], flags: Flags): Promise<void> {
  const { task: tasks, reason, force, json } = flags;
  const filter = checkChoice(typed, flags);
  const terms = { tasks, note: reason, force };
  checkFlags(commands['job.cancel'].input.omit({ job: true }), terms, { tasks: '--task', note: '--reason' });
  const client = await connect();
  const jobs = filter
    ? await unfinishedJobs(client, await withOwner(client, filter, flags))
    : await namedJobs(client, typed);
  if (filter && jobs.length === 0) note('no pending or running job matches');
  const unfinished = jobs.filter((job) => !hasEnded(job));
  const what = tasks ? `its ${nameTasks(tasks)}` : counted(unfinished.length, 'job');
  if (!flags.yes)
    await confirmOthersJobs(client, unfinished, {
      question: `Cancel ${what}?`,
      outcome: 'nothing was cancelled',
    });
  const [only] = jobs;
  const results =
    tasks && only
      ? [await cancelTasks(client, { ...terms, job: only.id, tasks })]
      : await cancelJobs(client, jobs, flags);
  if (json) await printJsonArray(results);
  else if (filter && results.length > TOLD_JOBS) await print(tellTotals(results));
  else
    for (const result of results)
      await print(tasks ? tellTasks(tasks, result) : await tellJob(client, result));
}

export function register(program: Command): void {
  const command = program
    .command('cancel')
    .summary('Cancel jobs, or some tasks of one')
    .description(
      'Cancel the jobs that are named, or all that pass the filters. Running tasks get SIGTERM, and SIGKILL after ' +
        "their grace period. The command asks before it cancels someone else's job.",
    )
    .argument('[job...]', JOB_HELP, jobArguments)
    .option('--task <indexes>', 'only these tasks of one job, such as 7 or 3,10-19')
    .option('--reason <text>', 'why, for the owner and the ledger')
    .option('--force', 'kill them now, also if they are already being stopped')
    .option('-y, --yes', "cancel other people's jobs without asking");
  addFilterFlags(command, UNFINISHED)
    .option('--json', 'print a JSON array of what became of each job')
    .addHelpText(
      'after',
      examples(
        'berth cancel train',
        'berth cancel $id --task 3,10-19',
        'berth cancel --mine --state pending',
        "berth cancel --owner ann --yes --reason 'it fills the disk'",
        'berth cancel --force $id && berth wait $id',
      ),
    )
    .action(cancel);
}
