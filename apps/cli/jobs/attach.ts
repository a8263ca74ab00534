import type { BerthClient } from '#client';
import type { JobInput } from '#contracts';
import { onClosedPipe, report } from '../output/errors.js';
import { note } from '../output/print.js';
import { describeOutcome, exitCodeOf, signalExitCode } from './outcome.js';
import { printLogs } from './print-logs.js';
import { ProgressLine } from './progress-line.js';
import { submit } from './submit.js';
import { watch } from './watch.js';

/** npm passes on a Ctrl-C that its child also got from the terminal, so one press can arrive twice. */
const ECHO_MS = 300;

/** Runs a job as if it were a local process, and gives its exit code. */
export async function runAttached(client: BerthClient, input: JobInput, prefix?: boolean): Promise<number> {
  const progress = new ProgressLine();
  let interrupted: { signal: string; atMs: number } | undefined;
  let id: string | undefined = undefined;
  let cancelled = false;

  // Listening starts before the submission, so that no Ctrl-C leaves a job behind that nobody knows of.
  const cancel = async (retryForMs?: number): Promise<void> => {
    await client.command('job.cancel', { job: await submitted }, { retryForMs });
    cancelled = true;
  };
  const interrupt = (signal: string): void => {
    progress.clear();
    if (!interrupted) {
      interrupted = { signal, atMs: performance.now() };
      note(`cancelling ${id ?? 'the job'}; press Ctrl-C again to leave without waiting`);
      cancel(Infinity).catch((error) => id && report(error));
    } else if (performance.now() - interrupted.atMs > ECHO_MS) {
      if (!cancelled) note(`the cancel has not reached the cluster; ${id ?? 'the job'} may still run`);
      process.exit(signalExitCode(signal));
    }
  };
  process.on('SIGINT', interrupt).on('SIGTERM', interrupt);
  onClosedPipe(cancel);
  const submitted = submit(client, { ...input, attached: true });
  id = await submitted;

  const interleaved = (input.array ?? input.gang ?? 1) > 1;
  const [job] = await Promise.all([
    watch(client, id, progress),
    printLogs(client.logs(id, { follow: true, hold: true }), {
      interleaved,
      prefix,
      makeRoom: () => progress.clear(),
    }),
  ]);
  // A lone command that chose its own exit code has said all there is to say.
  const spoke = !interleaved && job.failure?.reason === 'EXITED' && !job.failure.signal;
  if (job.state === 'SUCCEEDED' ? interleaved && progress.enabled : !spoke) note(describeOutcome(job));
  if (
    job.failure?.reason === 'START_FAILED' &&
    input.command?.length === 1 &&
    input.command[0]?.includes(' ')
  )
    note('to run a line through a shell, add --shell');
  return interrupted && job.state === 'CANCELLED' ? signalExitCode(interrupted.signal) : exitCodeOf(job);
}
