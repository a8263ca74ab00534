import type { Command } from 'commander';
import { connect } from '../connect.js';
import { examples } from '../help.js';
import { runAttached } from '../jobs/attach.js';
import { addJobFlags, jobOf, type JobFlags } from '../jobs/job-flags.js';
import { submit } from '../jobs/submit.js';
import { print } from '../output/print.js';
import { shipFolder } from '../workdir/ship.js';

export function register(program: Command): void {
  addJobFlags(program.command('run'))
    .summary('Run a command on the cluster')
    .description('Run a command on the cluster, stream its output and exit with its code. Ctrl-C cancels it.')
    .usage('[options] -- <command...>')
    .argument('[command...]', 'the program and its arguments')
    .option('-d, --detach', 'print only the job id, and return at once')
    .option('--prefix', "start each line with its task's index (default: for several tasks on a terminal)")
    .option('--no-prefix', 'never do that')
    .passThroughOptions()
    .addHelpText(
      'after',
      examples(
        'berth run -- echo hello',
        'berth run --gpu 0.5 --memory 8Gi --timeout 1h30m -- python train.py',
        "berth run --array 100 --shell './render --frame $BERTH_TASK_INDEX'",
        'berth run --gang 4 --gpu 8 --strategy STRICT_SPREAD --workdir . -- torchrun train.py',
      ),
    )
    .action(
      async (
        words: string[],
        { detach, prefix, ...flags }: JobFlags & { detach?: boolean; prefix?: boolean },
      ) => {
        const job = jobOf(words, flags);
        const client = await connect();
        if (flags.workdir !== undefined) job.workdir = await shipFolder(client, flags.workdir);
        if (detach) await print(await submit(client, job));
        else process.exitCode = await runAttached(client, job, prefix);
      },
    );
}
