// Jobs that are submitted together name each other. A name means one of them, if any has it.
import { BerthError, edgesOf, type JobSpec } from '#contracts';

type Named = Pick<JobSpec, 'name' | 'dependencies'>;

const SHOWN_OF_CYCLE = 20;

/** About one of the jobs. */
export class PipelineError extends BerthError {
  constructor(
    readonly place: number,
    message: string,
  ) {
    super('invalid', message);
  }
}

export interface Pipeline {
  /** The places of the jobs, with parents before their dependents, and otherwise as they were given. */
  order: number[];
  /** The place of the job that has each name. */
  places: ReadonlyMap<string, number>;
}

function cycleError(jobs: readonly Named[], cycle: number[]): PipelineError {
  const [first = 0] = cycle;
  const names = cycle.slice(0, SHOWN_OF_CYCLE).map((place) => jobs[place]?.name);
  if (cycle.length > SHOWN_OF_CYCLE) names.push(`${cycle.length - SHOWN_OF_CYCLE} more`);
  const path = [...names, names[0]].join(' -> ');
  return new PipelineError(first, `a cycle of dependencies, in which each job waits for the next: ${path}`);
}

/** Throws a `PipelineError` for a cycle, or a name that several have. It searches depth first, without recursion. */
export function pipelineOf(jobs: readonly Named[]): Pipeline {
  const places = new Map<string, number>();
  const repeated = new Set<string>();
  for (const [place, { name }] of jobs.entries()) {
    if (name !== undefined && places.has(name)) repeated.add(name);
    if (name !== undefined) places.set(name, place);
  }
  const order = new Set<number>();
  const path: { place: number; edges: ReturnType<typeof edgesOf> }[] = [];
  const onPath = new Set<number>();
  const enter = (place: number): void => {
    if (onPath.has(place)) throw cycleError(jobs, [...onPath].slice([...onPath].indexOf(place)));
    if (order.has(place)) return;
    onPath.add(place);
    path.push({ place, edges: edgesOf(jobs[place]?.dependencies) });
  };
  for (const start of jobs.keys()) {
    enter(start);
    for (let last = path.at(-1); last; last = path.at(-1)) {
      const edge = last.edges.next();
      if (edge.done) {
        path.pop();
        onPath.delete(last.place);
        order.add(last.place);
        continue;
      }
      const [name, reference] = edge.value;
      if (repeated.has(reference))
        throw new PipelineError(last.place, `${name}: several of these jobs are named ${reference}`);
      const parent = places.get(reference);
      if (parent !== undefined) enter(parent);
    }
  }
  return { order: [...order], places };
}
