import type { Command } from 'commander';
import { hasEnded, type BerthClient } from '#client';
import type { JobDetail, JobSummary } from '#contracts';
import { connect } from '../connect.js';
import { examples } from '../help.js';
import { JOB_HELP, jobArguments } from '../jobs/job-argument.js';
import { describeOutcome, explainOutcome } from '../jobs/outcome.js';
import { describeUsage, WORTH_TELLING_MS } from '../jobs/usage-note.js';
import { watch } from '../jobs/watch.js';
import { EXIT } from '../output/errors.js';
import { note, print, printJson } from '../output/print.js';
import { Screen } from '../output/screen.js';
import { fateOf } from '../pipelines/result.js';

/** So many are worth a request each. */
const FEW_JOBS = 20;
const PATIENT = { retryForMs: Infinity };

function waitFor(client: BerthClient, id: string): Promise<JobDetail> {
  const screen = new Screen();
  return watch(client, id, screen).finally(() => screen.close());
}

/** The jobs in order, each once it has ended. The one that is next gets watched; of the rest, events tell. */
async function* endedJobs(client: BerthClient, ids: string[]): AsyncGenerator<JobSummary> {
  // A mistyped id is told now, and not after hours of waiting for the others.
  const known = await client.describeJobs(ids, PATIENT);
  const ended = new Map(known.filter(hasEnded).map((job) => [job.id, job]));
  const live = ids.filter((id) => !ended.has(id));
  const leaving = new AbortController();
  const follow = async (): Promise<void> => {
    for await (const change of client.followJobs(live, { signal: leaving.signal }))
      if (change.type === 'ended') ended.set(change.id, change.job);
  };
  // Whatever stops it leaves each job to its own wait, which meets the same refusal.
  if (live.length > FEW_JOBS) follow().catch(() => undefined);
  try {
    for (const id of ids) yield ended.get(id) ?? (await waitFor(client, id));
  } finally {
    leaving.abort();
  }
}

async function detailsOf(client: BerthClient, ids: string[]): Promise<JobDetail[]> {
  const jobs: JobDetail[] = [];
  while (jobs.length < ids.length) {
    const some = ids.slice(jobs.length, jobs.length + FEW_JOBS);
    jobs.push(...(await Promise.all(some.map((job) => client.query('job.get', { job }, PATIENT)))));
  }
  return jobs;
}

/** A job that waited for a failure is no failure among the jobs whose success made it needless. */
function wentWell(job: JobSummary, awaited: ReadonlySet<string>): boolean {
  if (fateOf(job) === 'not needed') return awaited.has(job.cancellation?.dependency?.root.job ?? '');
  return job.state === 'SUCCEEDED';
}

async function wait(typed: string[], flags: { json?: boolean }): Promise<void> {
  const client = await connect();
  const ids: string[] = [];
  for (const reference of typed) ids.push(await client.findJob(reference, PATIENT));
  const awaited = new Set(ids);
  let unsuccessful = 0;
  for await (const job of endedJobs(client, ids)) {
    if (!wentWell(job, awaited)) unsuccessful++;
    if (flags.json) continue;
    await print(unsuccessful <= FEW_JOBS ? await explainOutcome(client, job) : describeOutcome(job));
    const usage = ids.length <= FEW_JOBS && describeUsage(job, WORTH_TELLING_MS.waited);
    if (usage) note(usage);
  }
  if (flags.json) await printJson(await detailsOf(client, ids));
  if (unsuccessful > 0) process.exitCode = EXIT.failure;
}

export function register(program: Command): void {
  program
    .command('wait')
    .summary('Wait for jobs to end')
    .description(
      'Wait for jobs to end, through any outage of the cluster. The exit status is 0 if each job succeeded, or was not needed because another of them did.',
    )
    .argument('<job...>', JOB_HELP, jobArguments)
    .option('--json', 'print the ended jobs as a JSON array')
    .addHelpText('after', examples('berth wait $(berth run --detach -- make test) && echo passed'))
    .action(wait);
}
