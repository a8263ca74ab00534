import type { Command } from 'commander';
import {
  BerthError,
  commands,
  counted,
  parse,
  signalInput,
  type SignalName,
  type SignalTarget,
} from '#contracts';
import { connect } from '../connect.js';
import { checkFlags, repeated, throwWithFlags } from '../flags.js';
import { examples } from '../help.js';
import { describeOutOfContact, reportUnreached } from '../jobs/changes.js';
import { JOB_HELP, jobArgument } from '../jobs/job-argument.js';
import { SIGNAL_TARGET_HELP } from '../jobs/job-flags.js';
import { print, printJson } from '../output/print.js';

interface Flags {
  signal?: string;
  to?: SignalTarget;
  task?: string[];
  json?: boolean;
}

const isSignal = (typed: string): boolean => signalInput.safeParse(typed).success;

/** The signal may come first, as for `kill`, unless the job's name is a signal's too. */
function jobAndSignal(first: string, second: string | undefined, flag: string | undefined): [string, string] {
  if (second !== undefined && flag !== undefined)
    throw new BerthError(
      'invalid',
      `with --signal, give one job and nothing else; got "${first}" and "${second}"`,
    );
  const signal = second ?? flag;
  if (signal === undefined)
    throw new BerthError('invalid', 'a job and a signal are needed, as in: berth signal JOB USR1');
  return second !== undefined && isSignal(first) && !isSignal(second) ? [second, first] : [first, signal];
}

function hintAfter(signal: SignalName, job: string): string[] {
  return signal === 'STOP'
    ? [
        `A stopped task keeps its resources, and its timeout runs on. "berth signal ${job} CONT" continues it.`,
      ]
    : [];
}

export function register(program: Command): void {
  program
    .command('signal')
    .summary("Send a signal to a job's running tasks")
    .description(
      "Send a signal to a job's running tasks. In each task, the signal goes to the processes that handle it, or to all processes if none does.",
    )
    .argument('<job>', JOB_HELP, jobArgument)
    .argument('[signal]', 'such as USR1, SIGTERM or 10')
    .option('-s, --signal <signal>', 'the same, as a flag')
    .option('--to <processes>', SIGNAL_TARGET_HELP)
    .option('--task <indexes>', 'only these tasks, such as 3 or 0-9,12 (repeatable)', repeated)
    .option('--json', 'print how many tasks get it, as JSON')
    .addHelpText(
      'after',
      examples('berth signal train USR1', 'berth signal $id STOP --task 3', 'berth signal -s CONT $id'),
    )
    .action(async (first: string, second: string | undefined, flags: Flags) => {
      const [typed, name] = jobAndSignal(first, second, flags.signal);
      const request = { signal: name, to: flags.to, tasks: flags.task?.join() };
      const names = { signal: 'the signal', tasks: '--task' };
      checkFlags(commands['job.signal'].input.omit({ job: true }), request, names);
      const signal = parse(signalInput, name);
      const client = await connect();
      const job = await client.findJob(typed);
      const before = await client.query('job.get', { job });
      const { tasks, unreached } = await client
        .command('job.signal', { job, ...request })
        .catch(throwWithFlags);
      const sent = `${job}: sending SIG${signal} to ${counted(tasks, 'running task')}.`;
      if (flags.json) await printJson({ job, signal, tasks, unreached });
      else
        await print([sent, ...describeOutOfContact(before, 'a signal'), ...hintAfter(signal, job)].join(' '));
      if (unreached) reportUnreached(job, unreached, 'did not get it');
    });
}
