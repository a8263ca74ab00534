// A wide stage of a pipeline says little job by job. Jobs with the same parents, dependents and state are drawn as one.
import { dependenciesAmong, edgesOf, type GraphJob } from '#contracts';

const FEWEST_FOLDED = 4;

/** It has the id of its first member. */
export interface Box extends GraphJob {
  members: string[];
}

/** Jobs are folded only with those of the same `kindOf`, and never if that is absent. Parents stay first. */
export function fold(jobs: GraphJob[], kindOf: (id: string) => string | undefined): Box[] {
  const dependents = new Map(jobs.map(({ id }): [string, string[]] => [id, []]));
  for (const { id, dependencies } of jobs)
    for (const [condition, parent] of edgesOf(dependencies))
      dependents.get(parent)?.push(`${condition} ${id}`);

  const alike = new Map<string, string[]>();
  for (const { id, ...links } of jobs) {
    const kind = kindOf(id);
    const key = JSON.stringify([kind, links, dependents.get(id)]);
    if (kind !== undefined && !alike.get(key)?.push(id)) alike.set(key, [id]);
  }
  const folds = [...alike.values()].filter(({ length }) => length >= FEWEST_FOLDED);
  const foldOf = new Map(folds.flatMap((members) => members.map((id) => [id, members])));
  const isDrawn = (id: string): boolean => (foldOf.get(id)?.[0] ?? id) === id;
  return jobs
    .filter(({ id }) => isDrawn(id))
    .map((job) => ({
      ...job,
      dependencies: dependenciesAmong(job.dependencies, isDrawn),
      members: foldOf.get(job.id) ?? [job.id],
    }));
}
