import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { basename } from 'node:path';
import { isatty } from 'node:tty';
import { formatCause, numberOfJob } from '#contracts';
import { signalExitCode } from '../../jobs/outcome.js';
import { clientFor } from '../job-ids.js';
import { refuse, say } from '../messages.js';
import { givenByVariables, jobOptionsOf, syntaxOf } from '../options/job-options.js';
import { HeldJob } from './held-job.js';

/** Runs a command here, in which srun starts steps on the job's nodes. The job ends with it. */
export async function salloc(words: string[]): Promise<number> {
  const { given, rest } = syntaxOf('salloc').read(words, true);
  const options = jobOptionsOf([...givenByVariables('salloc', process.env), ...given]);
  const tell = (text: string): unknown => options.has('quiet') || say(text);
  const [program = process.env.SHELL ?? '/bin/sh', ...args] = rest;
  const job = await HeldJob.start(clientFor(), options, rest.length > 0 ? basename(program) : 'interactive', [
    program,
    ...args,
  ]);
  const number = numberOfJob(job.id);
  tell(`Granted job allocation ${number}`);
  if (options.has('no-shell')) return (job.leave(), 0);

  return job.use(async () => {
    const child = spawn(program, args, {
      stdio: 'inherit',
      cwd: options.text('chdir'),
      env: job.environment,
    });
    // The terminal sends these to the command itself.
    for (const signal of ['SIGINT', 'SIGQUIT'] as const)
      process.on(signal, () => isatty(0) || child.kill(signal));
    for (const signal of ['SIGHUP', 'SIGTERM', 'SIGUSR1', 'SIGUSR2'] as const)
      process.on(signal, () => child.kill(signal));
    job.onRevoked(() => {
      say(`Job allocation ${number} has been revoked.`);
      child.kill(isatty(0) ? 'SIGHUP' : 'SIGTERM');
    });
    const exit = once(child, 'exit').catch((error: NodeJS.ErrnoException) =>
      refuse(`cannot run ${program}: ${error.code ?? formatCause(error)}`),
    );
    const [code, signal] = (await exit) as [number | null, string];
    tell(`Relinquishing job allocation ${number}`);
    return code ?? signalExitCode(signal);
  });
}
