import type { Command } from 'commander';
import { formatDuration, jobState, queries, type JobSummary } from '#contracts';
import { connect } from '../connect.js';
import { checkFlags, choice, count, listed } from '../flags.js';
import { examples } from '../help.js';
import { ago, shortened } from '../output/format.js';
import { printListing } from '../output/listing.js';
import { note } from '../output/print.js';
import type { Columns } from '../output/table.js';

interface Flags {
  state?: string[];
  project?: string;
  search?: string;
  limit?: number;
  json?: boolean;
}

const TABLE_ROWS = 50;

function formatTasks({ tasks: { total, succeeded, running, failed }, lost }: JobSummary): string {
  const others = total > 1 ? [running && `${running} running`, failed && `${failed} failed`] : [];
  return [`${succeeded}/${total}`, ...others, lost && `${lost} lost`].filter(Boolean).join(', ');
}

const columns: Columns<JobSummary> = {
  ID: (job) => job.id,
  NAME: (job) => job.name && shortened(job.name, 30),
  STATE: (job) => job.state,
  TASKS: formatTasks,
  PROJECT: (job) => job.project,
  OWNER: (job) => job.owner,
  GROUP: (job) => job.group,
  SUBMITTED: (job) => ago(job.submittedAtMs),
  TOOK: (job) => job.endedAtMs && formatDuration(job.endedAtMs - job.submittedAtMs),
  COMMAND: (job) => shortened(job.commandLine, 50),
};

export function register(program: Command): void {
  program
    .command('jobs')
    .description('List jobs, newest first')
    .option('--state <state>', `only ${jobState.options.join(', ')} (repeatable)`, listed)
    .option('--project <project>', 'only this project')
    .option('--search <text>', 'only jobs with this in their id, name or command')
    .option('--limit <n>', `at most n jobs, or 0 for all (default: ${TABLE_ROWS}; all with --json)`, count)
    .option('--json', 'print a JSON array')
    .addHelpText(
      'after',
      examples('berth jobs --state pending,running', "berth jobs --json | jq -r '.[].id'"),
    )
    .action(async ({ state, project, search, json, limit = json ? 0 : TABLE_ROWS }: Flags) => {
      const states = state?.map((typed) => choice('--state', typed, jobState.options));
      const filter = { states, project, search, limit: Math.min(limit ? limit + 1 : 1000, 1000) };
      checkFlags(queries['job.list'].input, filter);
      const client = await connect();
      let seen = 0;
      async function* newest(): AsyncGenerator<JobSummary> {
        for await (const job of client.jobs(filter)) {
          if (++seen > (limit || Infinity)) return;
          yield job;
        }
      }
      await printListing(newest(), { json, columns, whenEmpty: 'no jobs' });
      if (!json && seen > (limit || Infinity)) note(`these are the newest ${limit}; --limit 0 lists all`);
    });
}
