import type { Command } from 'commander';
import { hasEnded, type BerthClient } from '#client';
import type { JobDetail } from '#contracts';
import { connect } from '../connect.js';
import { examples } from '../help.js';
import { findJob, JOB_HELP, jobArguments } from '../jobs/find-job.js';
import { explainOutcome } from '../jobs/outcome.js';
import { watch } from '../jobs/watch.js';
import { EXIT } from '../output/errors.js';
import { print, printJson } from '../output/print.js';
import { Screen } from '../output/screen.js';

function waitFor(client: BerthClient, id: string): Promise<JobDetail> {
  const screen = new Screen();
  return watch(client, id, screen).finally(() => screen.close());
}

export function register(program: Command): void {
  program
    .command('wait')
    .summary('Wait for jobs to end')
    .description('Wait for jobs to end, through any outage of the cluster. Exits 0 when all succeeded.')
    .argument('<job...>', JOB_HELP, jobArguments)
    .option('--json', 'print the ended jobs as a JSON array')
    .addHelpText('after', examples('berth wait $(berth run --detach -- make test) && echo passed'))
    .action(async (typed: string[], flags: { json?: boolean }) => {
      const client = await connect();
      // A mistyped id is told now, and not after hours of waiting for the others.
      const jobs: JobDetail[] = [];
      const patient = { retryForMs: Infinity };
      for (const reference of typed)
        jobs.push(await client.query('job.get', { job: await findJob(client, reference, patient) }, patient));
      for (const [index, known] of jobs.entries()) {
        const job = hasEnded(known) ? known : await waitFor(client, known.id);
        jobs[index] = job;
        if (!flags.json) await print(await explainOutcome(client, job));
      }
      if (flags.json) await printJson(jobs);
      if (jobs.some(({ state }) => state !== 'SUCCEEDED')) process.exitCode = EXIT.failure;
    });
}
