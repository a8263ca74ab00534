import { BerthError, isWholeJobId } from '#contracts';
import type { JobOutcomes, Parents } from '#domain/cluster';
import type { Call } from '../call.js';
import { sees } from '../access/caller.js';
import { findJobs } from './find-job.js';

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
  const found = await findJobs(
    call,
    all.filter((reference) => !isWholeJobId(reference)),
  );
  const ids = all
    .map((reference) => found.get(reference) ?? reference)
    .filter((id) => typeof id === 'string');
  const outcomes = await outcomesOf(call, [...new Set(ids)]);
  const parentOf = (id: string | BerthError): JobOutcomes | BerthError =>
    typeof id === 'string'
      ? (outcomes.get(id) ?? new BerthError('unknown-job', `no job has the id ${id}`))
      : id;
  return new Map(all.map((reference) => [reference, parentOf(found.get(reference) ?? reference)]));
}
