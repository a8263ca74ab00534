import {
  BerthError,
  commands,
  gpuSlice,
  manifestObject,
  parse,
  type Applied,
  type AttemptReport,
  type Checked,
  type EventData,
  type EventType,
  type GroupInput,
  type Input,
  type JobInput,
  type LedgerEvent,
  type NodeOffer,
  type ProposedPlacement,
  type Result,
  type Rules,
} from '#contracts';
import { existing } from '../cluster/cluster.js';
import * as domain from '../cluster/index.js';
import { MemoryLedger } from '../whatif/memory-ledger.js';

const GIB = 2 ** 30;

export interface NodeShape extends Partial<NodeOffer> {
  cpu?: number;
  memoryGib?: number;
  custom?: Record<string, number>;
  /** The model of each. */
  gpus?: string[];
}

type Target = string | ProposedPlacement;

/** For tests and benchmarks: the real decisions on a ledger in memory. */
export class TestLedger extends MemoryLedger {
  readonly events: LedgerEvent[] = [];
  /** Those that no follower has taken yet. */
  readonly unread: LedgerEvent[] = [];

  /** In place of the read model. */
  readonly ended = new Map<string, domain.Job>();

  constructor(rules: Partial<Rules> = {}) {
    super('test');
    this.nowMs = Date.UTC(2030, 0);
    this.decide((context) => domain.recordRules(context, { ...domain.DEFAULT_RULES, ...rules }));
  }

  protected append(event: LedgerEvent): void {
    const ending = event.type === 'job.ended' && this.cluster.jobs.get(event.data.job);
    if (ending) this.ended.set(ending.id, ending);
    const stored = JSON.parse(JSON.stringify(event)) as LedgerEvent;
    this.events.push(stored);
    this.unread.push(stored);
  }

  /** The code of the rejection. Throws unless there is one, and it left no event. */
  rejection(act: () => unknown): string {
    const before = this.events.length;
    try {
      act();
    } catch (error) {
      if (error instanceof BerthError && this.events.length === before) return error.code;
      throw error;
    }
    throw new Error('it was accepted');
  }

  /** The types of the events that `act` adds. */
  after(act: () => unknown): EventType[] {
    const before = this.events.length;
    act();
    return this.events.slice(before).map(({ type }) => type);
  }

  all<T extends EventType>(type: T): EventData<T>[] {
    return this.events.filter((event) => event.type === type).map(({ data }) => data as EventData<T>);
  }

  last<T extends EventType>(type: T): EventData<T> | undefined {
    return this.all(type).at(-1);
  }

  /** As when gcs restarts. */
  restart(): void {
    this.cluster = domain.restoreCluster(domain.snapshotOf(this.cluster));
  }

  wait(forMs: number): void {
    this.nowMs += forMs;
    this.decide((context) => domain.enforceDeadlines(context, 0));
  }

  /** Gives the stale attempts. */
  join(node: string, shape: NodeShape = {}, hello: Partial<Checked<'node.register'>> = {}): string[] {
    const { cpu = 4, memoryGib = 16, custom, gpus, ...rest } = shape;
    const cards = gpus?.map((model, index) => ({
      uuid: `${node}-${index}`,
      index,
      model,
      memoryBytes: 80 * GIB,
    }));
    const resources = { cpuMillis: cpu * 1000, memoryBytes: memoryGib * GIB, custom };
    const slices = cards && [gpuSlice(node, cards)];
    const offer = {
      resources,
      labels: {},
      address: `${node}.lan`,
      maxTasks: 1000,
      slices,
      version: 'test',
      ...rest,
    };
    return this.register(node, offer, hello);
  }

  /** The node dies unheard, so its leased attempts are lost. */
  cutOff(node: string): void {
    this.decide((context) => domain.loseNode(context, existing(this.cluster.nodes, node), 'closed'));
  }

  drain(node: string, terms: Omit<Input<'node.drain'>, 'node'> = {}): void {
    this.decide((context) =>
      domain.drainNode(context, parse(commands['node.drain'].input, { node, ...terms })),
    );
  }

  submit(job: Partial<JobInput> = {}): string {
    const request = parse(commands['job.submit'].input, { command: ['true'], ...job });
    return this.decide((context) =>
      domain.submitJob(context, job.project ?? 'default', request, this.parentsOf([request.spec])),
    );
  }

  /** Live or ended. */
  job(id: string): domain.Job {
    return this.cluster.jobs.get(id) ?? existing(this.ended, id);
  }

  cancel(job: string, terms: Omit<Input<'job.cancel'>, 'job'> = {}): void {
    const command = parse(commands['job.cancel'].input, { job, ...terms });
    this.decide((context) => domain.requestCancel(context, existing(this.cluster.jobs, job), command));
  }

  update(job: string, changes: Omit<Input<'job.update'>, 'job'>): void {
    const command = parse(commands['job.update'].input, { job, ...changes });
    this.decide((context) => domain.updateJob(context, existing(this.cluster.jobs, job), command));
  }

  signal(job: string, request: Omit<Input<'job.signal'>, 'job'>): Result<'job.signal'> {
    const command = parse(commands['job.signal'].input, { job, ...request });
    return this.decide(() => domain.signalJob(existing(this.cluster.jobs, job), command));
  }

  retry(
    job: string | string[],
    terms: Omit<Input<'job.retry'>, 'job'> = {},
    found: Partial<domain.RetryFindings> = {},
  ): Result<'job.retry'> {
    const command = parse(commands['job.retry'].input, { job, ...terms });
    const { jobs = new Map([...this.ended, ...this.cluster.jobs]) } = found;
    const unsuccessful = domain.unsuccessfulOf(this.cluster, jobs, command.job);
    const findings = { jobs, unsuccessful, missing: new Map(), hadInput: new Map(), isAdministrator: false };
    return this.decide((context) => domain.retryJobs(context, command, { ...findings, ...found }));
  }

  parentsOf(specs: Parameters<typeof domain.referencesOf>[0]): domain.Parents {
    const known = [...domain.referencesOf(specs)].filter(
      (id) => this.cluster.jobs.has(id) || this.ended.has(id),
    );
    return new Map(known.map((id) => [id, this.job(id)]));
  }

  createGroup(group: GroupInput): void {
    this.decide((context) =>
      domain.createGroup(context, group.project ?? 'default', parse(commands['group.create'].input, group)),
    );
  }

  apply(...objects: object[]): Applied[] {
    const checked = objects.map((object) => ({ object: parse(manifestObject, object), project: 'default' }));
    const parents = this.parentsOf(
      checked.flatMap(({ object }) => (object.kind === 'Job' ? object.job.spec : [])),
    );
    return this.decide((context) => domain.applyObjects(context, checked, parents));
  }

  /** Places the bundles that have no node, in order. */
  placeGroup(name: string, ...nodes: string[]): string | undefined {
    const group = existing(this.cluster.groups, name);
    const placements = nodes.map((node, at) => ({ node, bundle: domain.missingBundles(group)[at]?.index }));
    return this.propose({ kind: 'group', group: name, id: group.id, placements });
  }

  /** Places the job's first waiting task, or its gang, and gives the attempts. */
  place(job: string, ...targets: Target[]): string[] {
    const { tasks, attempts, revision } = existing(this.cluster.jobs, job);
    const [task = 0] = tasks.waiting.flatMap(({ indexes: [first] }) => first ?? []).sort((a, b) => a - b);
    const placements = targets.map((target) => (typeof target === 'string' ? { node: target } : target));
    const refusal = this.propose({ kind: 'tasks', job, task, placements, revision });
    if (refusal) throw new BerthError(refusal, refusal);
    return [...attempts].slice(-placements.length).map(({ id }) => id);
  }

  /** Places, admits and starts. */
  start(job: string, ...targets: Target[]): string[] {
    const attempts = this.place(job, ...targets);
    for (const attempt of attempts) this.report({ kind: 'admitted', attempt, port: 5000 });
    for (const attempt of attempts) this.report({ kind: 'started', attempt, startedAtMs: this.nowMs });
    return attempts;
  }

  release(attempt: string): void {
    this.report({ kind: 'released', attempt });
  }

  /** With code 0, unless the ending says otherwise. */
  end(attempt: string, ending: Partial<Extract<AttemptReport, { kind: 'ended' }>> = { exitCode: 0 }): void {
    this.report({ kind: 'ended', attempt, reason: 'EXITED', ...ending });
  }

  finish(job: string): void {
    for (const { id } of this.attemptsOf(job)) this.end(id);
  }

  attemptsOf(job: string): domain.Attempt[] {
    return [...(this.cluster.jobs.get(job)?.attempts ?? [])];
  }

  /** The node of each of a job's attempts, or of each of a group's bundles. */
  nodesOf(name: string): (string | undefined)[] {
    return (this.cluster.groups.get(name)?.bundles ?? this.attemptsOf(name)).map(({ node }) => node?.name);
  }
}
