import type { Input } from '#contracts';
import type { Cluster } from '#domain/cluster';
import { gpuMillisOf } from '#domain/fit';
import type { Random } from '../world/random.js';

type ProjectInput = Extract<NonNullable<Input<'apply'>['objects']>[number], { kind: 'Project' }>;
type Amounts = ProjectInput['limit'];

/** Those that have work. `lab` is only a parent. */
export const PROJECTS = ['default', 'vision', 'speech', 'guest'] as const;
export const URGENT = 5;

/** The site has 24 cores and 6 GPUs. No limit is under a guarantee, and the lab's covers those of its two. */
const GUARANTEES: [Amounts, ...Amounts[]] = [
  undefined,
  { cpu: 6 },
  { cpu: 8, gpu: 2 },
  { gpu: 2 },
  { gpuModels: { A100: 2 } },
];
const LAB_GUARANTEE = { cpu: 16, gpu: 4, gpuModels: { A100: 4 } };
const LOOSE_LIMITS: Amounts[] = [{ cpu: 8 }, { gpu: 2 }, { cpu: 12, gpuModels: { A100: 3 } }];
const TIGHT_LIMITS: Amounts[] = [
  { cpu: 0 },
  { cpu: 3 },
  { gpu: 1 },
  { gpuModels: { A100: 0 } },
  { memory: '2Gi' },
];

/** Always the whole tree, so that it is sound whatever it replaces. */
export function randomProjects(random: Random): ProjectInput[] {
  const sometimes = <T>(chance: number, items: T[]): T | undefined =>
    random.chance(chance) ? random.pick(items) : undefined;
  const project = (name: string, parent: string | undefined, guarantee: Amounts): ProjectInput => ({
    kind: 'Project',
    name,
    parent,
    weight: random.pick([1, 1, 2, 0, 1e9]),
    guarantee,
    limit: sometimes(0.3, guarantee ? LOOSE_LIMITS : [...LOOSE_LIMITS, ...TIGHT_LIMITS]),
    ownerLimit: sometimes(0.15, [...LOOSE_LIMITS, ...TIGHT_LIMITS]),
    urgentPriority: sometimes(0.4, [URGENT]),
  });
  return [
    { ...project('lab', undefined, sometimes(0.3, [LAB_GUARANTEE])), limit: sometimes(0.3, [LAB_GUARANTEE]) },
    ...['vision', 'speech'].map((name) => project(name, sometimes(0.7, ['lab']), random.pick(GUARANTEES))),
    project('guest', sometimes(0.2, ['lab']), undefined),
    project('default', undefined, sometimes(0.2, GUARANTEES)),
  ];
}

/**
 * The projects in which some job might never fit under a limit, with limits that still bind, but leave room for the
 * largest job beside all groups.
 */
export function withEnoughRoom({ shares, groups }: Cluster): ProjectInput[] {
  const bundles = [...groups.values()].flatMap((group) => group.bundles);
  const cpuMillis = bundles.reduce((sum, { demand }) => sum + demand.cpuMillis, 8000);
  const gpuMillis = bundles.reduce((sum, { demand }) => sum + gpuMillisOf(demand), 3000);
  const enough = { cpu: cpuMillis / 1000, gpu: gpuMillis / 1000 };
  return [...shares.projects.values()].flatMap(({ name, parent, weight, urgentPriority, ...quotas }) => {
    const { guarantee, limit, ownerLimit } = quotas;
    const isTight = [limit, ownerLimit].some(
      (quota) =>
        quota?.memoryBytes !== undefined ||
        (quota?.cpuMillis ?? Infinity) < cpuMillis ||
        Math.min(quota?.gpuMillis ?? Infinity, quota?.gpuModels?.A100 ?? Infinity) < gpuMillis,
    );
    if (!isTight) return [];
    const roomy = name === 'lab' ? undefined : enough;
    const kept = guarantee && (name === 'lab' ? LAB_GUARANTEE : { cpu: 6 });
    const limits = { limit: limit && roomy, ownerLimit: ownerLimit && enough };
    return { kind: 'Project', name, parent, weight, urgentPriority, guarantee: kept, ...limits };
  });
}
