import type { GroupInput, JobInput } from '#contracts';
import { ENDLESS_MS, scriptOf } from '../cluster/script.js';
import type { SimulatedCluster } from '../cluster/simulated-cluster.js';
import type { Random } from '../world/random.js';
import type { Shape } from './jobs.js';
import { PROJECTS, randomProjects, URGENT } from './projects.js';
import { NODES } from './site.js';

/** Large enough to be worth preempting, or to need victims. Not all work fits beside them, so healing removes them. */
export const LARGE_GROUPS: [GroupInput, ...GroupInput[]] = [
  { name: 'large-1', strategy: 'SPREAD', bundles: [{ cpu: 3, count: 2 }] },
  { name: 'large-2', strategy: 'PACK', bundles: [{ cpu: 1, gpu: 1, count: 2 }] },
];

/** Each takes most of the site's cores or GPUs, and stays. */
const SWEEPS: [Shape, ...Shape[]] = [
  { array: 8, cpu: 3 },
  { array: 5, cpu: 5 },
  { array: 6, cpu: 0.5, gpu: 1 },
  { gang: 3, cpu: 2, gpu: 1, strategy: 'SPREAD' },
];

/** Each has to wait behind a sweep, or preempt some of it. */
const RIVALS: [Shape, ...Shape[]] = [
  { cpu: 4 },
  { array: 3, cpu: 2 },
  { gang: 2, cpu: 3, strategy: 'STRICT_SPREAD' },
  { gpu: 2 },
  { gang: 2, gpu: 1 },
  { array: 2, gpu: 0.5, script: { shareMillis: 500 } },
];

export function sweepShape(random: Random): Shape {
  const script = { runMs: random.pick([4000, 9000]), leavesOnWarning: random.chance(0.5) };
  return { ...random.pick(SWEEPS), signal: random.pick([undefined, undefined, 'USR1@1s']), script };
}

export function rivalShape(random: Random): Shape {
  return { ...random.pick(RIVALS), priority: random.pick([0, 0, 1, URGENT, URGENT + 1]) };
}

/** Spreads the work over projects, whose terms an administrator keeps changing. */
export class Contention {
  private readonly groups = new Map<string, string>();

  constructor(private readonly cluster: SimulatedCluster) {}

  /** A name keeps its project, so that a job for the group may come at any time. */
  projectOfGroup(name: string): string {
    const project = this.groups.get(name) ?? this.cluster.world.random.pick(PROJECTS);
    this.groups.set(name, project);
    return project;
  }

  /** Only `default` has claims. A timeout that is long enough lets the job be backfilled. */
  assign(job: JobInput): JobInput {
    const { random } = this.cluster.world;
    const { runMs } = scriptOf(job.command ?? []);
    const project = job.claims
      ? 'default'
      : job.group
        ? this.projectOfGroup(job.group)
        : random.pick(PROJECTS);
    return {
      project,
      preemptible: !job.atMostOnce && !job.group && random.chance(0.5),
      timeout: runMs !== ENDLESS_MS && random.chance(0.5) ? `${runMs + 1500}ms` : undefined,
      ...job,
    };
  }

  changeProjects(): Promise<unknown> {
    const { client, world } = this.cluster;
    return client.call('apply', { objects: randomProjects(world.random) });
  }

  deleteProject(): void {
    const { client, world } = this.cluster;
    void client.call('delete', { kind: 'Project', name: world.random.pick(PROJECTS) });
  }

  /** By the clock of gcs, as far as the ledger shows it. */
  planMaintenance(): void {
    const { client, world, witness } = this.cluster;
    const { random } = world;
    const node = random.pick(NODES);
    const atMs = witness.cluster.shares.clockMs + random.pick([2000, 5000, 9000, 3_600_000]);
    void client.call('node.drain', { node, atMs, deadline: random.pick([undefined, '0ms', '2s']) });
    if (random.chance(0.4))
      world.after(random.between(100, 8000), () => client.call('node.undrain', { node }));
  }

  /** It tends to meet a job for which room is being kept. */
  changeBeneficiary(): void {
    const { client, world, witness } = this.cluster;
    const { random } = world;
    const owner = random.pick([...witness.cluster.preemptions.values()])?.owner;
    if (!owner) return;
    if (!('spec' in owner)) return void client.call('group.remove', { group: owner.name });
    const job = owner.id;
    random.pick<() => unknown>([
      () => client.call('job.cancel', { job }),
      () => client.call('job.hold', { job }),
      () => client.call('job.update', { job, cpu: 1 }),
      () => client.call('job.update', { job, priority: 0, timeout: '1h' }),
    ])();
  }
}
