import { setTimeout as sleep } from 'node:timers/promises';
import { BerthClient, type Fetch } from '#client';
import { BerthError, type CommandName, type Input, type JobInput, type Reply, type Result } from '#contracts';
import { holdsWithin } from '#testing';
import type { History } from './history.js';
import { Dice, LEASE_MS, WORKERS } from './plan.js';
import type { Tasks } from './tasks.js';

const USERS = 4;
const TASK = { cpu: 0.25, grace: '1s' };
export const WORKER_CPU = 4;
/** Two long tasks fill a node, so these cover all nodes but one, and that has room for those which are lost. */
const LONG_TASK_CPU = 1.5;
const LONG_USERS = 2 * (WORKERS.length - 1) - 1;
const LONG_JOBS = [
  {},
  {},
  {},
  {},
  { atMostOnce: true },
  { allowOverlap: true },
  { lease: `${4 * LEASE_MS}ms` },
];
/** A user does not wait longer for a job. It must still end once the faults stop. */
const PATIENCE_MS = 8000;
const DRAINED_NODE = WORKERS.at(-1) ?? '';

export const BURST_TYPE = {
  kind: 'NodeType',
  name: 'burst',
  provider: 'local',
  resources: { cpu: 1, memory: '1Gi' },
  labels: { pool: 'burst' },
  max: 1,
  idleTimeout: '2s',
} as const;

/** The guarantee of `default` covers the whole cluster, so its long tasks are never preempted, and it reclaims from the rest. */
export const PROJECTS = [
  { kind: 'Project', name: 'default', guarantee: { cpu: WORKER_CPU * WORKERS.length } },
  { kind: 'Project', name: 'lab', limit: { cpu: 2 } },
  { kind: 'Project', name: 'owed', parent: 'lab', guarantee: { cpu: 1 } },
  { kind: 'Project', name: 'borrower', parent: 'lab', ownerLimit: { cpu: 1.5 } },
] as const;
/** Small tasks, which find room while most nodes are away. All but one run, and leave a rival too little of either limit. */
const SWEEP = { project: 'borrower', preemptible: true, array: 4, cpu: 0.5 };
const RIVALS = [
  { project: 'owed', cpu: 1 },
  { project: 'borrower', cpu: 1, priority: 1 },
];

/** Users who keep submitting, cancelling and draining, and write down what they are told. */
export class Workload {
  private readonly client: BerthClient;
  private readonly positions = new Map<string, number>();
  private users: Promise<void>[] = [];
  private sent = 0;
  private stopping = false;

  constructor(
    url: string,
    token: string,
    private readonly history: History,
    private readonly tasks: Tasks,
    private readonly withoutLeases: boolean,
  ) {
    this.client = new BerthClient({ url, token, retryForMs: Infinity, fetch: this.notePosition });
  }

  /** Faults can starve any user, so what every run is to hold comes first: preemptions, and long tasks for faults to hit. */
  async start(seed: number): Promise<void> {
    const diceOf = (user: number): Dice => new Dice(`user ${seed} ${user}`);
    for (const rival of RIVALS) await this.contend(rival);
    this.users = Array.from({ length: LONG_USERS }, (_, user) => this.keepRunning(diceOf(USERS + user)));
    await this.awaitRunning('default', LONG_USERS);
    this.users.push(...Array.from({ length: USERS }, (_, user) => this.use(diceOf(user), user)));
  }

  async stop(): Promise<void> {
    this.stopping = true;
    this.tasks.finishEarly();
    await Promise.all(this.users);
  }

  /** Whether so many more commands were answered in time. */
  async progresses(commands: number, withinMs: number): Promise<boolean> {
    const goal = this.history.commands.length + commands;
    return (await holdsWithin(withinMs, () => this.history.commands.length >= goal)) ?? false;
  }

  private async use(dice: Dice, user: number): Promise<void> {
    const habits = [
      () => this.run({ command: this.tasks.command(0.1) }),
      () => this.run({ command: this.tasks.command(0.3), array: 2 + dice.below(5) }),
      () => this.run({ command: this.tasks.command(0.5), array: 2, atMostOnce: true }),
      () => this.run({ command: this.tasks.command(0.1, 3), retries: dice.below(2) }),
      () =>
        this.run({ command: this.tasks.command(1), gang: 2, strategy: dice.pick(['PACK', 'STRICT_SPREAD']) }),
      () => this.run({ command: this.tasks.command(3) }),
      // These are short enough to be queued ahead.
      () => this.run({ command: this.tasks.command(0), array: 80, cpu: 1 }),
      () => this.cancel(dice.below(500), dice.below(2) === 0),
      () => this.useGroup(`group-${user}-${this.sent}`),
      // One user drains, so that nobody else lifts the drain.
      () => (user === 0 ? this.drain() : undefined),
      () => (user === 1 ? this.run({ command: this.tasks.command(0.1), selector: 'pool=burst' }) : undefined),
    ];
    while (!this.stopping) {
      await (user === 2 && dice.below(2) === 0 ? this.contend(dice.pick(RIVALS)) : dice.pick(habits)());
      await sleep(dice.below(200));
    }
  }

  /** Keeps one task going that lasts long enough to be lost, and to run again while its node is still away. */
  private async keepRunning(dice: Dice): Promise<void> {
    while (!this.stopping) {
      const command = this.tasks.command(20 + dice.below(20));
      const id = await this.submit({ command, cpu: LONG_TASK_CPU, ...dice.pick(LONG_JOBS) });
      while (id && !this.stopping && !(await this.wait(id)));
    }
  }

  private async submit(job: JobInput): Promise<string | undefined> {
    const leaseless = this.withoutLeases && { allowOverlap: true, lease: undefined };
    const input = { ...TASK, ...job, ...leaseless };
    const id = (await this.command('job.submit', input, (result) => result?.job ?? ''))?.job;
    if (id && job.allowOverlap) this.history.mayOverlap.push(id);
    return id;
  }

  private async run(job: JobInput): Promise<void> {
    const id = await this.submit(job);
    if (id) await this.wait(id);
  }

  /** Whether the job is over. */
  private async wait(id: string): Promise<boolean> {
    const signal = AbortSignal.timeout(PATIENCE_MS);
    try {
      this.history.outcomes.set(id, (await this.client.wait(id, { signal })).state);
    } catch (error) {
      if (signal.aborted) return false;
      // A job that is gone is judged with its submission.
      if ((error as BerthError).code !== 'unknown-job')
        this.history.problems.push(`waiting for ${id} failed: ${String(error)}`);
    }
    return true;
  }

  private async cancel(afterMs: number, force: boolean): Promise<void> {
    const job = await this.submit({ command: this.tasks.command(5), array: 2 });
    await sleep(afterMs);
    if (job) await this.command('job.cancel', { job, force }, () => job);
  }

  private async useGroup(group: string): Promise<void> {
    const bundles = [{ cpu: TASK.cpu, count: 2 }];
    await this.command('group.create', { name: group, strategy: 'SPREAD', bundles }, () => group);
    await this.run({ command: this.tasks.command(0.5), array: 3, group });
    await this.command('group.remove', { group }, () => group);
  }

  /** Preemptible tasks take what their limit allows, and then a job comes that has a better right. */
  private async contend(rival: Omit<JobInput, 'command'>): Promise<void> {
    const borrower = await this.submit({ command: this.tasks.command(30), ...SWEEP });
    await this.awaitRunning(SWEEP.project, SWEEP.array - 1);
    await this.run({ command: this.tasks.command(0.3), ...rival });
    if (!borrower) return;
    await this.command('job.cancel', { job: borrower }, () => borrower);
    await this.wait(borrower);
  }

  private async awaitRunning(project: string, tasks: number): Promise<void> {
    await holdsWithin(PATIENCE_MS, async () => {
      const { jobs } = await this.client.query('job.list', { project, states: ['RUNNING'] });
      return this.stopping || jobs.reduce((sum, job) => sum + job.tasks.running, 0) >= tasks;
    });
  }

  private async drain(): Promise<void> {
    const node = DRAINED_NODE;
    await this.command('node.drain', { node, deadline: '1s' }, () => node);
    await this.run({ command: this.tasks.command(0.5), array: 4 });
    await this.command('node.undrain', { node }, () => node);
  }

  /** Gives nothing if it was refused, which is right only for what a restore took away. */
  private async command<N extends CommandName>(
    name: N,
    input: Input<N>,
    subjectOf: (result?: Result<N>) => string,
  ): Promise<Result<N> | undefined> {
    const key = `chaos-${this.sent++}`;
    const result = await this.client.command(name, input, { key }).catch((error: unknown) => {
      if (!(error instanceof BerthError && error.code.startsWith('unknown-')))
        this.history.problems.push(`${name} (${key}) failed: ${String(error)}`);
      return undefined;
    });
    const position = result && this.positions.get(key);
    this.history.commands.push({ name, key, subject: subjectOf(result), position, atMs: performance.now() });
    return result;
  }

  /** The client keeps a reply's position to itself. */
  private readonly notePosition: Fetch = async (url, request) => {
    const response = await fetch(url, request);
    const text = await response.text();
    const key = request.headers['idempotency-key'];
    const reply = JSON.parse(text) as Reply;
    if (key && reply.ok) this.positions.set(key, reply.position);
    return new Response(text, { status: response.status });
  };
}
