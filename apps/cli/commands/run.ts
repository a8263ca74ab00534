import type { Command } from 'commander';
import { arrayInput, BerthError, countIndexes, type JobInput } from '#contracts';
import { connect } from '../connect.js';
import { exportEnvironment } from '../export-environment.js';
import { examples } from '../help.js';
import { AttachedRun } from '../jobs/attach.js';
import { kindOfInput } from '../jobs/input/source.js';
import { UnwantedInput } from '../jobs/input/unwanted-input.js';
import { addJobFlags, jobOf, type JobFlags } from '../jobs/job-flags.js';
import { submit } from '../jobs/submit.js';
import { print } from '../output/print.js';
import { withProjectDefaults } from '../project-defaults.js';
import { terminalSize } from '../tunnels/terminal.js';
import { shipFolder } from '../workdir/ship.js';

type RunFlags = JobFlags & { detach?: boolean; prefix?: boolean };

/** What keeps a job from having our standard input, or our terminal. */
function obstacleOf({ array, gang = 1, detach }: RunFlags): string | undefined {
  if (detach) return 'a detached job';
  if (gang > 1) return 'a gang';
  return countIndexes(arrayInput.safeParse(array).data ?? []) > 1 ? 'an array' : undefined;
}

function terminalFor(command: Command, obstacle?: string): JobInput['pty'] {
  if (obstacle) throw new BerthError('invalid', `--pty: needs one attached task, and this is ${obstacle}`);
  if (command.getOptionValueSource('stdin') === 'cli')
    throw new BerthError('invalid', '--pty: cannot be combined with --no-stdin');
  if (kindOfInput() !== 'terminal')
    throw new BerthError('invalid', '--pty: standard input is not a terminal');
  return terminalSize();
}

async function run(words: string[], command: Command): Promise<void> {
  await withProjectDefaults(command);
  const obstacle = obstacleOf(command.opts<RunFlags>());
  const { detach, prefix, stdin, pty, ...flags } = command.opts<RunFlags>();
  const job = jobOf(words, { ...flags, pty: pty ? terminalFor(command, obstacle) : undefined });
  const input = stdin && !pty ? kindOfInput() : undefined;
  // What is typed at a terminal was not meant for a job that cannot read it.
  const unwanted = obstacle && input && input !== 'terminal' ? new UnwantedInput(input, obstacle) : undefined;
  try {
    await unwanted?.refuseData({ isWatched: !detach });
    const client = await connect();
    if (flags.workdir !== undefined) job.workdir = await shipFolder(client, flags.workdir);
    if (flags.exportEnv) job.environment = await exportEnvironment(client);
    unwanted?.refuseDataSoFar();
    if (detach) return await print(await submit(client, job));
    unwanted?.watch();
    process.exitCode = await new AttachedRun(client, job, {
      prefix,
      input: obstacle ? undefined : input,
    }).run();
    if (process.exitCode === 0) await unwanted?.refuseLateData();
  } finally {
    unwanted?.close();
  }
}

export function register(program: Command): void {
  addJobFlags(program.command('run'))
    .summary('Run a command on the cluster')
    .description(
      'Run a command on the cluster, pass it standard input, stream its output and exit with its code. Ctrl-C cancels it.',
    )
    .usage('[options] -- <command...>')
    .argument('[command...]', 'the program and its arguments')
    .option('-d, --detach', 'print only the job id, and return at once')
    .option('-n, --no-stdin', 'leave standard input unread, and give the task an empty one')
    .option('--pty', 'run it on a terminal, for a shell, an editor or a debugger')
    .option('--prefix', "start each line with its task's index (default: for several tasks on a terminal)")
    .option('--no-prefix', 'never do that')
    .passThroughOptions()
    .addHelpText(
      'after',
      examples(
        'berth run -- echo hello',
        'seq 5 | berth run -- wc -l',
        'berth run --gpu 0.5 --memory 8Gi --timeout 1h30m -- python train.py',
        "berth run --array 100 --shell './render --frame $BERTH_TASK_INDEX'",
        'berth run --gang 4 --gpu 8 --strategy STRICT_SPREAD --workdir . -- torchrun train.py',
      ),
    )
    .action((words: string[], _: RunFlags, command: Command) => run(words, command));
}
