import type { Command } from 'commander';
import { hasEnded, type BerthClient } from '#client';
import type { JobDetail } from '#contracts';
import { connect } from '../connect.js';
import { jobIds } from '../flags.js';
import { examples } from '../help.js';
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
    .argument('<id...>', 'job ids', jobIds)
    .option('--json', 'print the ended jobs as a JSON array')
    .addHelpText('after', examples('berth wait $(berth run --detach -- make test) && echo passed'))
    .action(async (ids: string[], flags: { json?: boolean }) => {
      const client = await connect();
      // A mistyped id is told now, and not after hours of waiting for the others.
      const jobs: JobDetail[] = [];
      for (const job of ids) jobs.push(await client.query('job.get', { job }, { retryForMs: Infinity }));
      for (const [index, known] of jobs.entries()) {
        const job = hasEnded(known) ? known : await waitFor(client, known.id);
        jobs[index] = job;
        if (!flags.json) await print(await explainOutcome(client, job));
      }
      if (flags.json) await printJson(jobs);
      if (jobs.some(({ state }) => state !== 'SUCCEEDED')) process.exitCode = EXIT.failure;
    });
}
