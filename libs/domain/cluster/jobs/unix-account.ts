import { reject } from '../decision.js';
import type { Attempt, Job, Node } from '../entities.js';

/**
 * The account for an attempt that is placed on this node now, or nothing for the project's.
 *
 * Under the project's account, any of its members' tasks can change the shipped folder, scripts included. The next
 * attempt starts from those results, so from then on the task stays under the project's account.
 */
export function unixAccountFor(job: Job, task: number, { offer }: Node): string | undefined {
  return offer.allowsAccounts && !job.results?.get(task)?.exposed ? job.unixAccount : undefined;
}

/** Its job has an account, and it may not have run under that. A worker can be restarted with other flags meanwhile. */
export function isExposed({ job, node, unixAccount }: Attempt): boolean {
  return job.unixAccount !== undefined && (unixAccount === undefined || !node.offer.allowsAccounts);
}

/** A task under its project's account must be no way into one under a person's. `from` is the calling task's account. */
export function refuseOtherAccounts(
  { attempts }: Job,
  task: number | undefined,
  from: string | undefined,
): void {
  for (const { placed, node, unixAccount = from } of attempts)
    if (placed.task === (task ?? placed.task) && unixAccount !== from)
      reject(
        'forbidden',
        `task ${placed.task} runs as ${unixAccount} on ${node.name}, and the calling task does not`,
      );
}
