import { gpuSlice, type LedgerEvent, type ProposedPlacement } from '#contracts';
import { existing } from '../cluster/cluster.js';
import { removeGroup, undrainNode } from '../cluster/index.js';
import { TestLedger } from './test-ledger.js';

const SLOTS_PER_NODE = 8;
const GPU_MODELS = ['A100', 'H100'];
/** One node in this many has GPUs. */
const GPU_NODE_EVERY = 5;
const PROJECTS = 10;
const OWNERS_PER_PROJECT = 3;
const NAMES_PER_OWNER = 4;
/** How many jobs have tasks placed in turn. */
const ACTIVE_JOBS = 12;
const GROUP_EVERY_STEPS = 1500;
const MINUTE_MS = 60_000;
const MODULUS = 2 ** 31 - 1;

export interface Workload {
  nodes: number;
  /** The mean time from one placement to the next. */
  stepMs: number;
  largestArray: number;
  /** Above 0. */
  seed: number;
}

interface Slot {
  node: string;
  gpuIndex?: number;
}

interface ActiveJob {
  id: string;
  left: number;
  needsGpu: boolean;
  runMs: number;
}

/**
 * For tests and benchmarks: weeks of a shared cluster, through the real decisions. Ten projects run single jobs and
 * arrays, a fifth of them on GPUs. Tasks take seconds to days, a few fail, and now and then a group holds a drained node.
 */
export class BusyLedger extends TestLedger {
  private readonly free: Record<'cpu' | 'gpu', Slot[]> = { cpu: [], gpu: [] };
  private readonly active: ActiveJob[] = [];
  private readonly dueBySteps = new Map<number, (() => void)[]>();
  private steps = 0;
  private seed: number;

  constructor(private readonly workload: Workload) {
    super();
    this.seed = workload.seed;
  }

  /** The nodes join. */
  open(): void {
    for (let index = 0; index < this.workload.nodes; index++) {
      const node = `node-${index}`;
      const model = index % GPU_NODE_EVERY === 0 ? GPU_MODELS[index % GPU_MODELS.length] : undefined;
      const gpus = model === undefined ? undefined : Array<string>(SLOTS_PER_NODE).fill(model);
      this.join(node, { cpu: 64, memoryGib: 512, gpus });
      for (let slot = 0; slot < SLOTS_PER_NODE; slot++)
        this.free[gpus ? 'gpu' : 'cpu'].push({ node, gpuIndex: gpus && slot });
    }
    this.join('spare', { cpu: 64 });
  }

  /** Lets some time pass, ends what is due, and starts a task if there is room. */
  step(): void {
    this.nowMs += this.below(2 * this.workload.stepMs);
    for (const act of this.dueBySteps.get(++this.steps) ?? []) act();
    this.dueBySteps.delete(this.steps);
    if (this.steps % GROUP_EVERY_STEPS === 1) this.holdSpare();
    while (this.active.length < ACTIVE_JOBS) this.active.push(this.nextJob());
    const index = this.below(this.active.length);
    const job = this.active[index] as ActiveJob;
    this.startTask(job);
    if (job.left === 0) this.active.splice(index, 1);
  }

  /** All work ends, and the nodes leave. Nothing may follow. */
  close(): void {
    for (const { id } of this.active) this.cancel(id);
    for (const acts of this.dueBySteps.values()) for (const act of acts) act();
    for (const node of this.cluster.nodes.keys()) this.lose(node);
  }

  /** The events since the last call, which are then forgotten. */
  take(): LedgerEvent[] {
    return this.unread.splice(0);
  }

  protected override append(event: LedgerEvent): void {
    this.unread.push(event);
  }

  /** From 0 up to 1, by Lehmer's generator. */
  private readonly random = (): number => (this.seed = (this.seed * 48_271) % MODULUS) / MODULUS;

  private below(bound: number): number {
    return Math.floor(this.random() * bound);
  }

  private inSteps(steps: number, act: () => void): void {
    const due = this.steps + Math.max(1, Math.round(steps));
    this.dueBySteps.set(due, [...(this.dueBySteps.get(due) ?? []), act]);
  }

  private nextJob(): ActiveJob {
    const { random, workload } = this;
    const project = `project-${Math.floor(PROJECTS * random() ** 2)}`;
    this.actor = `${project}-user-${this.below(OWNERS_PER_PROJECT)}`;
    const left = random() < 0.7 ? 1 : Math.ceil(workload.largestArray ** random());
    const needsGpu = this.below(GPU_NODE_EVERY) === 0;
    const name = `train-${this.below(NAMES_PER_OWNER)}`;
    const id = this.submit({
      ...{ project, name, command: ['python', `${name}.py`, `--seed=${this.below(1e6)}`], retries: 0 },
      ...{ cpu: 1 + this.below(8), memory: `${1 + this.below(32)}Gi`, gpu: needsGpu ? 1 : undefined },
      array: left > 1 ? left : undefined,
    });
    // Most tasks take from ten seconds to an hour. Some that are alone take days.
    const runMs = left === 1 && random() < 0.1 ? 4000 * MINUTE_MS * random() : 10_000 * 360 ** random();
    return { id, left, needsGpu, runMs };
  }

  private startTask(job: ActiveJob): void {
    const { random, workload } = this;
    const free = this.free[job.needsGpu ? 'gpu' : 'cpu'];
    const [slot] = free.splice(this.below(free.length), 1);
    if (!slot) return;
    job.left--;
    this.actor = 'scheduler';
    const [attempt = ''] = this.place(job.id, this.placementIn(slot));
    const startedAtMs = this.nowMs;
    this.report({ kind: 'started', attempt, startedAtMs });
    this.inSteps((job.runMs * (0.5 + random())) / workload.stepMs, () => {
      const cpuMs = this.below(Math.max(0, this.nowMs - startedAtMs));
      this.end(attempt, { exitCode: random() < 0.0005 ? 1 : 0, startedAtMs, endedAtMs: this.nowMs, cpuMs });
      free.push(slot);
    });
  }

  private placementIn({ node, gpuIndex }: Slot): ProposedPlacement {
    if (gpuIndex === undefined) return { node };
    const { driver, pool } = gpuSlice(node, []).spec;
    const gpuModel = GPU_MODELS[parseInt(node.slice('node-'.length), 10) % GPU_MODELS.length];
    const grant = { claim: 'gpu', request: 'gpu', driver, pool: pool.name, device: `gpu-${gpuIndex}` };
    const inventory = this.cluster.devices.inventoryOf(existing(this.cluster.nodes, node)).version;
    return { node, inventory, devices: [{ ...grant, gpuIndex, gpuModel }] };
  }

  private holdSpare(): void {
    const name = `group-${this.cluster.position}`;
    this.actor = 'operator';
    this.createGroup({ name, project: `project-${this.below(PROJECTS)}`, bundles: [{ cpu: 4, count: 2 }] });
    this.placeGroup(name, 'spare', 'spare');
    this.drain('spare');
    this.inSteps(this.below(GROUP_EVERY_STEPS), () => {
      this.decide((context) => removeGroup(context, existing(this.cluster.groups, name)));
      this.decide((context) => undrainNode(context, 'spare'));
    });
  }
}
