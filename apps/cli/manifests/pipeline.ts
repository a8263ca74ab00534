// How the jobs of files name each other.
import { BerthError, didYouMean, edgesOf, type JobRequest, type ManifestObject } from '#contracts';
import { PipelineError, pipelineOf } from '#domain/cluster';

/** Each one is compared with every name. */
const MOST_SUGGESTIONS = 10;

export interface CheckedObject {
  origin: string;
  checked: ManifestObject;
}

export interface LoadedJob {
  /** Among all the objects. */
  place: number;
  origin: string;
  spec: JobRequest['spec'];
}

function jobsOf(objects: readonly CheckedObject[]): LoadedJob[] {
  return objects.flatMap(({ checked, origin }, place) =>
    checked.kind === 'Job' ? { place, origin, spec: checked.job.spec } : [],
  );
}

/** With parents before their dependents. Refuses a cycle, and a reference to a name that several jobs have. */
export function jobsInOrder(objects: readonly CheckedObject[]): LoadedJob[] {
  const jobs = jobsOf(objects);
  try {
    return pipelineOf(jobs.map(({ spec }) => spec)).order.flatMap((at) => jobs[at] ?? []);
  } catch (error) {
    if (!(error instanceof PipelineError)) throw error;
    throw new BerthError('invalid', `${jobs[error.place]?.origin}: ${error.message}`);
  }
}

/** What the jobs `among` wait for that no job of the files is named, though one nearly is. */
export function* likelySlips(
  objects: readonly CheckedObject[],
  among = objects,
): Generator<{ origin: string; reference: string; suggestion: string }> {
  const names = new Set(jobsOf(objects).flatMap(({ spec }) => spec.name ?? []));
  let compared = 0;
  for (const { origin, spec } of jobsOf(among)) {
    for (const [, reference] of edgesOf(spec.dependencies)) {
      if (names.has(reference)) continue;
      if (++compared > MOST_SUGGESTIONS) return;
      const suggestion = didYouMean(
        reference,
        [...names].filter((name) => name !== spec.name),
      );
      if (suggestion) yield { origin, reference, suggestion };
    }
  }
}
