import { Option, type Command } from 'commander';
import type { BerthClient, Input } from '#client';
import { counted, queries, type RunningTask } from '#contracts';
import { connect } from '../connect.js';
import { checkFlags, choice } from '../flags.js';
import { examples } from '../help.js';
import { JOB_HELP, jobArguments } from '../jobs/job-argument.js';
import { legendOf, sortTasks, TOP_ORDERS, topColumns, type TopOrder } from '../jobs/top-table.js';
import { printListing } from '../output/listing.js';
import { note } from '../output/print.js';
import { redraw, type Frame } from '../output/redraw.js';
import { canRedraw } from '../output/screen.js';
import { formatTable } from '../output/table.js';

interface Flags extends Pick<Input<'top'>, 'project' | 'owner' | 'node'> {
  mine?: boolean;
  sort: string;
  once?: boolean;
  json?: boolean;
}

const PAUSE_MS = 1500;
const PAGE = 1000;

function nothingRuns(filter: Input<'top'>): string {
  const { jobs, project, owner, node } = filter;
  if (jobs?.length === 1) return `no task of ${jobs[0]} is running; "berth why ${jobs[0]}" tells why`;
  return (jobs ?? project ?? owner ?? node) ? 'no running task matches' : 'no task is running';
}

/** Only one page, so that a terminal which is left open does not keep a whole large cluster measuring. */
async function frameOf(
  client: BerthClient,
  filter: Input<'top'>,
  order: TopOrder,
  signal: AbortSignal,
): Promise<Frame> {
  const { tasks, next } = await client.query('top', filter, { signal, retryForMs: Infinity });
  if (tasks.length === 0) return { lines: [nothingRuns(filter)], footer: ['Ctrl-C leaves.'] };
  const total =
    next === undefined
      ? `${counted(tasks.length, 'task')}, each as used/reserved.`
      : `Only the oldest ${tasks.length} tasks are measured; --once takes all.`;
  const table = await formatTable(sortTasks(tasks, order), topColumns);
  return { lines: table.split('\n'), footer: ['', ...legendOf(tasks), `${total} Ctrl-C leaves.`] };
}

async function top(typed: string[], { mine, sort, once, json, ...narrowed }: Flags): Promise<void> {
  const order = choice('--sort', sort, TOP_ORDERS);
  const filter: Input<'top'> = { ...narrowed, limit: PAGE };
  checkFlags(queries.top.input, filter);
  const client = await connect();
  if (mine) filter.owner = (await client.query('whoami', {})).actor;
  for (const job of typed) (filter.jobs ??= []).push(await client.findJob(job));
  if (!once && !json && canRedraw('stdout'))
    return redraw(PAUSE_MS, (signal) => frameOf(client, filter, order, signal));

  const tasks: RunningTask[] = [];
  for await (const task of client.top(filter)) tasks.push(task);
  await printListing(sortTasks(tasks, order), { json, columns: topColumns, whenEmpty: nothingRuns(filter) });
  if (!json) for (const line of legendOf(tasks)) note(line);
}

export function register(program: Command): void {
  program
    .command('top')
    .summary('Show what running tasks use of what they reserved')
    .description(
      'Show the CPU, memory and GPUs that running tasks use, beside what they reserved. On a terminal it refreshes until Ctrl-C.',
    )
    .argument('[job...]', `only these: ${JOB_HELP}`, jobArguments)
    .addOption(new Option('--mine', 'only your own jobs').conflicts('owner'))
    .option('--owner <name>', "only this owner's jobs")
    .option('--project <project>', 'only this project')
    .option('--node <name>', 'only this node')
    .option('--sort <order>', `by ${TOP_ORDERS.join(', ')}`, 'job')
    .option('--once', 'print once, as it does in a pipe')
    .option('--json', 'print a JSON array, once')
    .addHelpText(
      'after',
      examples('berth top --mine', 'berth top train --once', 'berth top --node gpu-7 --sort gpu'),
    )
    .action((typed: string[], flags: Flags) => top(typed, flags));
}
