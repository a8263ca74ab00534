import type { Input } from '#contracts';

const LABS = 20;

export const projectAt = (index: number, projects: number): string =>
  projects > 1 ? `project-${index % projects}` : 'default';

/** Weights of 1 to 4. Half are under one of 20 parents, and each tenth has a limit below its share of 100,000 cores. */
export function projectObjects(projects: number): NonNullable<Input<'apply'>['objects']> {
  if (projects === 1) return [];
  const labs = Array.from({ length: LABS }, (_, at) => ({ name: `lab-${at}`, weight: 60 }));
  const teams = Array.from({ length: projects }, (_, at) => ({
    name: projectAt(at, projects),
    weight: 1 + (at % 4),
    parent: at < projects / 2 ? `lab-${at % LABS}` : undefined,
    limit: at % 10 === 3 ? { cpu: 60 } : undefined,
  }));
  return [...labs, ...teams].map((fields) => ({ kind: 'Project', ...fields }));
}
