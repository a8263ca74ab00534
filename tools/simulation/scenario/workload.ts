import { NODE_TYPE_LABEL, type GroupInput } from '#contracts';
import { IMAGE } from '../cluster/images.js';
import { ENDLESS_MS } from '../cluster/script.js';
import { ADMIN_TOKEN } from '../cluster/settings.js';
import type { SimulatedCluster } from '../cluster/simulated-cluster.js';
import { type Contention, LARGE_GROUPS, rivalShape, sweepShape } from './contention.js';
import { longShape, randomJob, type Shape } from './jobs.js';
import { dependingOn, randomChange, randomPipeline, stageShape } from './pipelines.js';
import { disturbQueue, shortShape } from './short-tasks.js';
import { NODES, USERS } from './site.js';

const slots = { strategy: 'STRICT_SPREAD', bundles: [{ cpu: 0.5, resources: { slot: 1 }, count: 2 }] };

/** They all fit the site together. */
const GROUPS: [GroupInput, ...GroupInput[]] = [
  { name: 'left', ...slots },
  { name: 'right', ...slots },
  { name: 'wide', strategy: 'STRICT_SPREAD', bundles: [{ cpu: 0.5, count: 4 }] },
  { name: 'packed', strategy: 'STRICT_PACK', bundles: [{ cpu: 0.5, gpu: 0.5, count: 2 }] },
];

/** What users and operators do. Nobody waits for an answer before the next command. */
export class Workload {
  private readonly jobs: string[] = [];
  /** The jobs of pipelines. */
  private readonly stages: string[] = [];

  /** Without `contention`, all work is in one project that was never applied. */
  constructor(
    private readonly cluster: SimulatedCluster,
    private readonly contention?: Contention,
    private readonly hasImages = false,
  ) {}

  schedule(durationMs: number, longTaskMs?: number): void {
    const { world } = this.cluster;
    const times = (most: number, act: () => unknown, withinMs = durationMs): void => {
      for (let left = world.random.between(0, most); left > 0; left--)
        world.after(world.random.between(0, withinMs), act);
    };
    times(14, () => this.submit());
    times(2, () => this.applyPipeline(), durationMs / 2);
    times(2, () => this.addStage());
    times(5, () => this.createGroup(), durationMs / 3);
    times(1, () => this.cluster.client.call('group.remove', { group: world.random.pick(GROUPS).name }));
    times(3, () => this.cancel());
    times(4, () => this.retry());
    times(3, () => this.signalOrRequeue());
    times(3, () => this.drain());
    times(3, () => this.query());
    times(1, () => this.scale(), durationMs / 2);
    times(1, () => this.cancelEndless());
    times(1, () => this.submitShort());
    const { contention } = this;
    if (contention) {
      world.after(0, () => this.submit(sweepShape(world.random)));
      times(2, () => this.submit(sweepShape(world.random)));
      times(6, () => this.submit(rivalShape(world.random)));
      times(2, () => this.createGroup(world.random.pick(LARGE_GROUPS)));
      times(2, () => contention.changeProjects());
      times(1, () => contention.deleteProject());
      times(2, () => contention.planMaintenance());
      times(3, () => contention.changeBeneficiary());
    }
    if (longTaskMs === undefined) return;
    const submitLong = (): unknown => this.submit(longShape(world.random, longTaskMs));
    world.after(0, submitLong);
    times(3, submitLong, durationMs / 2);
  }

  /** Different jobs of different owners, which is what a quarantine needs. */
  sweep(withinMs: number): void {
    const { world } = this.cluster;
    for (let left = world.random.between(2, 8); left > 0; left--)
      world.after(world.random.between(0, withinMs), () =>
        this.submit({ cpu: 4, array: world.random.between(1, 4), script: { runMs: 200 } }),
      );
  }

  private async submit(shape?: Shape): Promise<string | undefined> {
    const { client, world } = this.cluster;
    const token = world.random.pick([ADMIN_TOKEN, ...USERS]);
    const job = randomJob(world.random, shape);
    if (this.hasImages && world.random.chance(0.6)) job.image = IMAGE;
    const reply = await client.call(
      'job.submit',
      this.contention?.assign(job) ?? { project: 'default', ...job },
      token,
    );
    if (!reply.ok) return undefined;
    this.jobs.push(reply.result.job);
    return reply.result.job;
  }

  private async submitShort(): Promise<void> {
    const { cluster } = this;
    const job = await this.submit(shortShape(cluster.world.random));
    if (job) disturbQueue(cluster, job, () => this.submit({ cpu: 3, priority: 1, script: { runMs: 200 } }));
  }

  private async applyPipeline(): Promise<void> {
    const { client, world } = this.cluster;
    const reply = await client.call('apply', { objects: randomPipeline(world.random) });
    if (reply.ok) for (const { name } of reply.result.objects) this.meddleWith(name);
  }

  /** Its parents may wait, run, have ended, or be lost in a restore. */
  private async addStage(): Promise<void> {
    const { random } = this.cluster.world;
    const job = await this.submit({
      ...stageShape(random),
      ...dependingOn(random, this.stages),
      project: 'default',
    });
    if (job) this.meddleWith(job);
  }

  private meddleWith(job: string): void {
    const { client, world } = this.cluster;
    this.stages.push(job);
    for (let left = world.random.between(0, 2); left > 0; left--) {
      const [name, input] = randomChange(world.random, job);
      world.after(world.random.between(0, 3000), () => client.call(name, input));
    }
  }

  private async createGroup(group = this.cluster.world.random.pick(GROUPS)): Promise<void> {
    const { client, world } = this.cluster;
    const { random } = world;
    await client.call('group.create', { ...group, project: this.contention?.projectOfGroup(group.name) });
    const gpu = group.name === 'packed' ? { gpu: 0.5, script: { shareMillis: 500 } } : {};
    const tasks = random.pick<Shape>([{}, { gang: 2 }, { array: 3 }]);
    world.after(random.between(0, 3000), () =>
      this.submit({ group: group.name, cpu: 0.5, ...gpu, ...tasks }),
    );
  }

  private cancel(): void {
    const { client, world } = this.cluster;
    const job = world.random.pick(this.jobs.slice(-3));
    if (job) void client.call('job.cancel', { job, force: world.random.chance(0.3) });
  }

  /** Only a kill ends it, and only the second cancel asks for one soon. */
  private async cancelEndless(): Promise<void> {
    const { client, world } = this.cluster;
    const script = { runMs: ENDLESS_MS, ignoresTerm: true };
    const job = await this.submit({ cpu: 0.5, grace: '1h', script });
    if (!job) return;
    for (const force of [false, true])
      world.after(world.random.between(0, 6000), () => client.call('job.cancel', { job, force }));
  }

  /** Two people may think of it at once. */
  private retry(): void {
    const { client, world, witness } = this.cluster;
    const unsuccessful = witness.events.flatMap(({ type, data }) =>
      type === 'task.cancelling' || (type === 'attempt.ended' && data.verdict?.outcome === 'FAILED')
        ? data.job
        : [],
    );
    const job = world.random.pick(unsuccessful);
    if (!job) return;
    for (let left = world.random.between(1, 2); left > 0; left--)
      void client.call('job.retry', { job, priority: world.random.pick([undefined, 1]) });
  }

  private signalOrRequeue(): void {
    const { client, world, witness } = this.cluster;
    const attempt = world.random.pick([...witness.cluster.attempts.values()]);
    if (!attempt) return;
    const { job, position, placed } = attempt;
    if (position % 3 === 0 && !job.spec.atMostOnce)
      void client.call('job.requeue', { job: job.id, tasks: placed.task });
    else void client.call('job.signal', { job: job.id, signal: 'USR1' });
  }

  private query(): void {
    const job = this.cluster.world.random.pick(this.jobs);
    if (job) void this.cluster.client.call('job.get', { job, waitMs: 1000 });
  }

  /** It races a submission, whose proposals may be made before the drain and decided after it. */
  private drain(): void {
    const { client, world } = this.cluster;
    const { random } = world;
    const node = random.pick(NODES);
    const deadline = random.pick([undefined, '0ms', '2s']);
    const reason = deadline
      ? random.pick(['maintenance', 'preemption'] as const)
      : random.pick(['maintenance', 'idle'] as const);
    void this.submit({ array: 4, cpu: 3, script: { runMs: 600 } });
    world.after(random.between(0, 20), () => client.call('node.drain', { node, reason, deadline }));
    if (random.chance(0.6))
      world.after(random.between(100, 4000), () => client.call('node.undrain', { node }));
  }

  private async scale(): Promise<void> {
    const { client, world } = this.cluster;
    const { random } = world;
    const type = {
      kind: 'NodeType',
      name: 'small',
      provider: 'cloud',
      // There is room for a job even beside a bundle of the group `wide`.
      resources: { cpu: 2.5, memory: '4Gi' },
      min: random.pick([0, 0, 1]),
      max: 3,
      idleTimeout: random.pick(['200ms', '1s']),
      joinTimeout: '4s',
    } as const;
    await client.call('apply', { objects: [type] });
    for (const afterMs of [0, random.between(1000, 5000)]) {
      const tasks = random.pick<Shape>([{}, { gang: 2 }, { array: 4 }]);
      world.after(afterMs, () =>
        this.submit({ cpu: 2, selector: [`${NODE_TYPE_LABEL}=small`], script: { runMs: 1000 }, ...tasks }),
      );
    }
  }
}
