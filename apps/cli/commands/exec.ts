import { isatty } from 'node:tty';
import type { Command } from 'commander';
import { BerthError } from '#contracts';
import { connect } from '../connect.js';
import { count, repeated } from '../flags.js';
import { examples } from '../help.js';
import { JOB_HELP, jobArgument } from '../jobs/job-argument.js';
import { variablesOf } from '../jobs/job-flags.js';
import { exec } from '../tunnels/exec.js';

interface Flags {
  task?: number;
  env?: string[];
  cwd?: string;
  pty?: boolean;
  stdin: boolean;
}

export function register(program: Command): void {
  program
    .command('exec')
    .summary('Run a command beside a running task')
    .description(
      'Run a command beside a running task, with the same limits, folder and environment, and exit with its status. ' +
        'If you disconnect, the command gets SIGHUP and the task goes on.',
    )
    .usage('[options] <job> -- <command...>')
    .argument('<job>', JOB_HELP, jobArgument)
    .argument('<command...>', 'the program and its arguments')
    .option('--task <index>', 'which task of several, by its index', count)
    .option(
      '-e, --env <name[=value]>',
      'set a variable; a bare name passes on your value (repeatable)',
      repeated,
    )
    .option('--cwd <path>', "where it runs (default: the task's folder)")
    .option('--pty', 'give it a terminal (default: when standard input, output and error are all a terminal)')
    .option('--no-pty', 'never do that')
    .option('--no-stdin', 'give it empty input, and leave standard input unread')
    .addHelpText(
      'after',
      examples(
        'berth exec $id -- bash',
        'berth exec $id --task 3 -- nvidia-smi',
        'berth exec $id -- tar c checkpoints > checkpoints.tar',
      ),
    )
    .action(async (typed: string, command: string[], flags: Flags) => {
      if (command[0] === '') throw new BerthError('invalid', 'command: must name a program');
      const { task, cwd, stdin, pty = stdin && [0, 1, 2].every(isatty) } = flags;
      const variables = Object.entries(variablesOf('--env', flags.env ?? []));
      const env = ['*', ...variables.map((pair) => pair.join('='))];
      const client = await connect();
      const job = await client.findJob(typed);
      process.exitCode = await exec(client, { job, task, command, cwd, env, pty, stdin });
    });
}
