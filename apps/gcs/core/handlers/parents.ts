import { BerthError } from '#contracts';
import type { JobOutcomes, Parents } from '#domain/cluster';
import type { Call } from '../call.js';
import { sees } from '../access/caller.js';

/**
 * The jobs that have these ids, live or ended. A live one is the state's own, and not a copy: it may end before the
 * caller's next turn, and then holds its last outcomes.
 */
export async function outcomesOf(call: Call, ids: readonly string[]): Promise<Map<string, JobOutcomes>> {
  if (ids.length === 0) return new Map();
  const live = await call.read(({ jobs }) => ids.flatMap((id) => jobs.get(id) ?? []));
  const found = new Map<string, JobOutcomes>(
    live.filter((job) => sees(call.caller, job)).map((job) => [job.id, job]),
  );
  const others = ids.filter((id) => !found.has(id));
  for (const job of await call.term.readModel.outcomes(others, call.caller.projects)) found.set(job.id, job);
  return found;
}

/** A refusal is left for the decision, so that a command that is sent again gets its first reply whatever has changed. */
export async function parentsOf(call: Call, references: Iterable<string>): Promise<Parents> {
  const all = [...references];
  const parents = new Map<string, JobOutcomes | BerthError>(await outcomesOf(call, all));
  for (const reference of all.filter((it) => !parents.has(it)))
    parents.set(reference, new BerthError('unknown-job', `no job has the id ${reference}`));
  return parents;
}
