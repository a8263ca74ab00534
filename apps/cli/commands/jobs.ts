import { setTimeout as sleep } from 'node:timers/promises';
import { Option, type Command } from 'commander';
import type { BerthClient } from '#client';
import { jobState, type JobSummary } from '#contracts';
import { connect } from '../connect.js';
import { count } from '../flags.js';
import { examples } from '../help.js';
import {
  addFilterFlags,
  filterOf,
  withOwner,
  type FilterFlags,
  type JobFilter,
} from '../jobs/list/filter.js';
import { newestJobs, readJobs, type Reading } from '../jobs/list/read.js';
import { formatJobs } from '../jobs/list/table.js';
import { printJsonArray } from '../output/listing.js';
import { note, print } from '../output/print.js';
import { redraw } from '../output/redraw.js';
import { canRedraw } from '../output/screen.js';

interface Flags extends FilterFlags {
  limit?: number;
  wide?: boolean;
  watch?: boolean;
  json?: boolean;
}

/** What is to be listed, and how. */
interface Listing {
  client: BerthClient;
  filter: JobFilter;
  reading: Reading;
}

const TABLE_ROWS = 50;
const PIPED_WIDTH = 120;
const WATCH_PAUSE_MS = 1000;

async function tableOf(
  jobs: JobSummary[],
  { filter, reading }: Listing,
  nowMs = Date.now(),
): Promise<string> {
  if (jobs.length === 0) return 'no jobs';
  const width = reading.wholeCommands ? Infinity : process.stdout.columns || PIPED_WIDTH;
  return formatJobs(jobs, { width, nowMs, known: filter.group ? ['GROUP'] : [] });
}

const tellMore = (limit: number): string => `these are the newest ${limit}; --limit 0 lists all`;

async function printOnce(listing: Listing): Promise<void> {
  const { jobs, more } = await newestJobs(listing.client, listing.filter, listing.reading);
  if (jobs.length === 0) note('no jobs');
  else await print(await tableOf(jobs, listing));
  if (more) note(tellMore(jobs.length));
}

function watchOnTerminal(listing: Listing): Promise<void> {
  const { client, filter, reading } = listing;
  return redraw(WATCH_PAUSE_MS, async (signal) => {
    // The heading, the footer and the cursor take a row each.
    const limit = Math.min(reading.limit, Math.max((process.stdout.rows || 24) - 3, 1));
    const { jobs, more } = await newestJobs(client, filter, { ...reading, limit, signal });
    const footer = `${more ? `the newest ${jobs.length}, ` : ''}at ${new Date().toTimeString().slice(0, 8)}; Ctrl-C leaves`;
    return { lines: (await tableOf(jobs, listing)).split('\n'), footer: [footer] };
  });
}

/** Prints the table again whenever anything but the ages has changed. */
async function watchInPipe(listing: Listing): Promise<never> {
  for (let last: string | undefined; ; await sleep(WATCH_PAUSE_MS)) {
    const { jobs } = await newestJobs(listing.client, listing.filter, listing.reading);
    const ageless = await tableOf(jobs, listing, 0);
    if (ageless !== last) await print(`${new Date().toISOString()}\n${await tableOf(jobs, listing)}\n`);
    last = ageless;
  }
}

async function list(flags: Flags): Promise<void> {
  const { json, wide, watch, limit = json ? 0 : TABLE_ROWS } = flags;
  const typed = filterOf(flags);
  const client = await connect();
  const patience = { retryForMs: watch ? Infinity : undefined };
  const filter = await withOwner(client, typed, flags, patience);
  const reading = { ...patience, limit: limit || Infinity, wholeCommands: json || wide };
  const listing = { client, filter, reading };
  if (json) await printJsonArray(readJobs(client, filter, reading));
  else if (!watch) await printOnce(listing);
  else await (canRedraw('stdout') ? watchOnTerminal(listing) : watchInPipe(listing));
}

export function register(program: Command): void {
  const command = program
    .command('jobs')
    .summary('List jobs, newest first')
    .description('List jobs, newest first, with their GPUs, and their nodes or why they wait.');
  addFilterFlags(command, jobState.options)
    .option('--limit <n>', `at most n jobs, or 0 for all (default: ${TABLE_ROWS}; all with --json)`, count)
    .option('--wide', 'show every column, and whole names and commands')
    .addOption(new Option('-w, --watch', 'keep the list up to date, through any outage').conflicts('json'))
    .option('--json', 'print a JSON array')
    .addHelpText(
      'after',
      examples(
        'berth jobs --mine --watch',
        'berth jobs --owner ann --state pending,running',
        "berth jobs --json | jq -r '.[].id'",
      ),
    )
    .action(list);
}
