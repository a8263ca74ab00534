import type { Command } from 'commander';
import type { BerthClient, TaskFilter } from '#client';
import {
  BerthError,
  formatBytes,
  formatDuration,
  jobState,
  queries,
  type Row,
  type TaskSummary,
} from '#contracts';
import { connect } from '../connect.js';
import { checkFlags, choice, count, listed, repeated } from '../flags.js';
import { examples } from '../help.js';
import { JOB_HELP, jobArgument } from '../jobs/job-argument.js';
import { shortened } from '../output/format.js';
import { printListing } from '../output/listing.js';
import { note } from '../output/print.js';
import type { Columns } from '../output/table.js';

interface Flags {
  failed?: boolean;
  state?: string[];
  node?: string;
  task?: string[];
  after?: number;
  limit?: number;
  json?: boolean;
}

type Task = TaskSummary & { parameters?: Row };

const TABLE_ROWS = 100;
const PAGE_SIZE = 1000;

function formatParameters(row: Row): string {
  const values = Object.entries(row).map(([column, value]) => (column ? `${column}=${value}` : value));
  return shortened(values.join(' '), 60);
}

function formatTime({ state, reason, startedAtMs, endedAtMs }: Task): string | undefined {
  const untilMs = state === 'RUNNING' && !reason ? Date.now() : endedAtMs;
  return startedAtMs && untilMs ? formatDuration(Math.max(0, untilMs - startedAtMs)) : undefined;
}

const columns: Columns<Task> = {
  INDEX: (task) => task.index,
  PARAMETERS: (task) => task.parameters && formatParameters(task.parameters),
  STATE: (task) => task.state,
  NODE: (task) => task.node ?? undefined,
  ATTEMPTS: (task) => task.attempts,
  TIME: formatTime,
  'PEAK MEMORY': (task) => task.peakMemoryBytes && formatBytes(task.peakMemoryBytes),
  CAUSE: (task) => task.cause,
};

async function* withParameters(client: BerthClient, job: string, filter: TaskFilter): AsyncGenerator<Task> {
  const { spec } = await client.query('job.get', { job });
  let hasRows = !!spec.parameters;
  const doWithout = (error: unknown): undefined => {
    if (!(error instanceof BerthError) || error.code !== 'parameters-pruned') throw error;
    hasRows = false;
    note(error.message);
  };
  for await (const tasks of client.taskPages(job, filter)) {
    const indexes = tasks.map(({ index }) => index);
    const rows = hasRows ? await client.parameters(job, indexes).catch(doWithout) : undefined;
    yield* tasks.map((task) => ({ ...task, parameters: rows?.get(task.index) }));
  }
}

async function list(typed: string, flags: Flags): Promise<void> {
  const { failed, state = [], node, task, after, json, limit = json ? 0 : TABLE_ROWS } = flags;
  const states = [...state, ...(failed ? ['failed'] : [])].map((it) =>
    choice('--state', it, jobState.options),
  );
  const filter = {
    states: states.length > 0 ? states : undefined,
    tasks: task?.join(),
    node,
    after,
    limit: Math.min(limit ? limit + 1 : PAGE_SIZE, PAGE_SIZE),
  };
  checkFlags(queries['task.list'].input, { job: 'j', ...filter }, { tasks: '--task' });
  const client = await connect();
  const job = await client.findJob(typed);
  let cutAfter: number | undefined;
  async function* shown(): AsyncGenerator<Task> {
    let [seen, last] = [0, 0];
    for await (const row of withParameters(client, job, filter)) {
      if (++seen > (limit || Infinity)) return void (cutAfter = last);
      last = row.index;
      yield row;
    }
  }
  await printListing(shown(), { json, columns, whenEmpty: `${job} has no such tasks` });
  if (!json && cutAfter !== undefined)
    note(`there are more; --after ${cutAfter} lists the next, and --limit 0 lists all`);
}

export function register(program: Command): void {
  program
    .command('tasks')
    .summary("List a job's tasks")
    .description(
      "List a job's tasks by index: each one's parameters and state, its latest attempt, and why it failed or waits.",
    )
    .argument('<job>', JOB_HELP, jobArgument)
    .option('--failed', 'only those that failed')
    .option('--state <state>', `only ${jobState.options.join(', ')} (repeatable)`, listed)
    .option('--node <node>', 'only those whose latest attempt is on this node')
    .option('--task <indexes>', 'only these, such as 7 or 3,10-19 (repeatable)', repeated)
    .option('--after <index>', 'start after this index', count)
    .option('--limit <n>', `at most n tasks, or 0 for all (default: ${TABLE_ROWS}; all with --json)`, count)
    .option('--json', 'print a JSON array')
    .addHelpText(
      'after',
      examples(
        'berth tasks $id --failed',
        'berth tasks sweep --state running --node gpu-3',
        "berth tasks $id --json | jq 'max_by(.peakMemoryBytes)'",
      ),
    )
    .action(list);
}
