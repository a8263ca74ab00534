import type { BerthClient } from '#client';
import { counted, type JobSummary } from '#contracts';
import { signalExitCode } from '../jobs/outcome.js';
import { EXIT } from '../output/errors.js';
import { note, print } from '../output/print.js';
import { commandLineFor } from './command-line.js';
import { PipelineWatch, type PipelineJob } from './pipeline-watch.js';
import { causesOf, describeCauses } from './result.js';

const SIGNALS = ['SIGINT', 'SIGTERM'] as const;

function tellHowToCancel({ unfinished }: PipelineWatch): void {
  // Dependents first, or cancelling a parent would start those that run after any end of it.
  const ids = [...unfinished.keys()].reverse();
  if (ids.length === 0) return;
  const [goes, them] = ids.length === 1 ? ['goes', 'it'] : ['go', 'them'];
  note(`${counted(ids.length, 'job')} ${goes} on; to cancel ${them}: ${commandLineFor('cancel', ids)}`);
}

/**
 * Follows jobs that are given with parents first, tells the result and sets the exit code. Gives the ended jobs by
 * id, which are all of them unless the signal fired. With `json`, it leaves standard output alone.
 */
export async function waitForPipeline(
  client: BerthClient,
  jobs: readonly PipelineJob[],
  { json = false, signal }: { json?: boolean; signal: AbortSignal },
): Promise<Map<string, JobSummary>> {
  const watch = new PipelineWatch(client, jobs, json ? 'stderr' : 'stdout');
  const { tally, ended } = watch;
  try {
    await watch.run(signal);
  } catch (error) {
    tellHowToCancel(watch);
    if (!signal.aborted) throw error;
    process.exitCode = signalExitCode(String(signal.reason));
    return ended;
  }
  const causes = causesOf(jobs.flatMap(({ id }) => ended.get(id) ?? []));
  const lines = [`${counted(jobs.length, 'job')}: ${tally.terms().join(', ')}`, ...describeCauses(causes)];
  if (!tally.isSuccess) {
    lines.push(`to run again what failed or was cancelled: ${commandLineFor('retry', [...causes.keys()])}`);
    process.exitCode = EXIT.failure;
  }
  if (json) note(lines.join('\n'));
  else await print(`\n${lines.join('\n')}`);
  return ended;
}

/** Fires at the first Ctrl-C, with the signal's name as its reason. A second one ends the process. */
export function interruption(): AbortSignal {
  const controller = new AbortController();
  const interrupt = (name: NodeJS.Signals): void => {
    for (const each of SIGNALS) process.off(each, interrupt);
    controller.abort(name);
  };
  for (const each of SIGNALS) process.on(each, interrupt);
  return controller.signal;
}
