import { resolve } from 'node:path';
import type { Command } from 'commander';
import type { Table } from '#client';
import { arrayInput, BerthError, countIndexes, type JobInput } from '#contracts';
import { connect } from '../connect.js';
import { exportEnvironment } from '../export-environment.js';
import { examples } from '../help.js';
import { AttachedRun } from '../jobs/attach.js';
import { kindOfInput } from '../jobs/input/source.js';
import { UnwantedInput } from '../jobs/input/unwanted-input.js';
import { addJobFlags, jobOf, pendingParameters, uncheckedJobOf, type JobFlags } from '../jobs/job-flags.js';
import { submit } from '../jobs/submit.js';
import { note, print } from '../output/print.js';
import { withProjectDefaults } from '../project-defaults.js';
import { remarkOnDirectives } from '../slurm/unread-directives.js';
import { isSweep } from '../sweeps/sweep-flags.js';
import { terminalSize } from '../tunnels/keyboard.js';
import { shipFolder } from '../workdir/ship.js';

type RunFlags = JobFlags & { detach?: boolean; prefix?: boolean; dryRun?: boolean; json?: boolean };

/** What keeps a job from having our standard input, or our terminal. */
function obstacleOf({ array, gang = 1, detach, ...flags }: RunFlags): string | undefined {
  if (detach) return 'a detached job';
  if (isSweep(flags)) return 'a sweep';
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

async function tableFor(words: string[], flags: JobFlags): Promise<Table | undefined> {
  if (flags.eachFormat !== undefined && flags.each === undefined)
    throw new BerthError('invalid', '--each-format: applies only with --each');
  if (!isSweep(flags)) return undefined;
  // Most runs are no sweep, and should not wait for its parsers to load.
  const { sweepOfFlags } = await import('../sweeps/load-sweep.js');
  return sweepOfFlags(flags, uncheckedJobOf(words, flags));
}

async function run(words: string[], command: Command): Promise<void> {
  await withProjectDefaults(command);
  const obstacle = obstacleOf(command.opts<RunFlags>());
  const { detach, prefix, stdin, pty, dryRun, json, ...flags } = command.opts<RunFlags>();
  if (json && !dryRun) throw new BerthError('invalid', '--json: applies only with --dry-run');
  const terminal = pty ? terminalFor(command, obstacle) : undefined;
  const table = await tableFor(words, flags);
  const job = jobOf(words, { ...flags, pty: terminal, parameters: table && pendingParameters(table) });
  const remark = remarkOnDirectives(
    job.command ?? job.shell?.trim().split(/\s+/) ?? [],
    resolve(flags.workdir ?? '.', job.cwd ?? '.'),
  );
  if (remark) note(remark);
  if (dryRun) return (await import('../jobs/dry-run.js')).printDryRun(job, table, json);
  const input = stdin && !pty && flags.each !== '-' ? kindOfInput() : undefined;
  // What is typed at a terminal was not meant for a job that cannot read it.
  const unwanted = obstacle && input && input !== 'terminal' ? new UnwantedInput(input, obstacle) : undefined;
  try {
    await unwanted?.refuseData({ isWatched: !detach });
    const client = await connect();
    if (flags.workdir !== undefined) job.workdir = await shipFolder(client, flags.workdir);
    if (table) job.parameters = await client.uploadParameters(table);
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
      'Run a command on the cluster, pass it your standard input, stream its output and exit with its status. Ctrl-C cancels the job.',
    )
    .usage('[options] -- <command...>')
    .argument(
      '[command...]',
      "the program and its arguments; with --image, what follows the image's entry point",
    )
    .option('-d, --detach', 'print only the job id, and return at once')
    .option('-n, --no-stdin', 'leave standard input unread, and give the task an empty one')
    .option('--pty', 'run it on a terminal, for a shell, an editor or a debugger')
    .option('--prefix', "start each line with its task's index (default: for several tasks on a terminal)")
    .option('--no-prefix', 'never do that')
    .option('--dry-run', "print each task's command, and submit nothing; needs no cluster")
    .option('--json', 'with --dry-run, print a JSON array')
    .passThroughOptions()
    .addHelpText(
      'after',
      examples(
        'berth run -- echo hello',
        'seq 5 | berth run -- wc -l',
        'berth run --gpu 0.5 --memory 8Gi --timeout 1h30m -- python train.py',
        "berth run --array 100 --shell './render --frame $BERTH_TASK_INDEX'",
        'berth run --grid lr=0.1,0.01 --grid seed=1..3 -- python train.py --lr {lr} --seed {seed}',
        "ls *.wav | berth run --each - --max-running 8 --shell 'encode {} > {}.mp3'",
        'berth run --each samples.csv --dry-run -- ./align {sample} {reads}',
        'berth run --image python:3.13 --mount /data:/input:ro -- python train.py',
        'berth run --gang 4 --gpu 8 --strategy STRICT_SPREAD --workdir . -- torchrun train.py',
      ),
    )
    .action((words: string[], _: RunFlags, command: Command) => run(words, command));
}
