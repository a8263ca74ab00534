import {
  type AttemptReport,
  type Fact,
  gpuSlice,
  groupInput,
  type GroupInput,
  jobInput,
  type JobInput,
  type LedgerEvent,
  manifestObject,
  type NodeOffer,
  parse,
  type Proposal,
  type Result,
} from '#contracts';
import {
  applyObjects,
  type Attempt,
  type Context,
  createGroup,
  type Decision,
  dispose,
  drive,
  emptyCluster,
  loseNode,
  nodeNamed,
  submitJob,
  takeNodeReport,
} from '../../cluster/index.js';

const GIB = 2 ** 30;

export interface NodeShape extends Partial<Omit<NodeOffer, 'resources'>> {
  cpu?: number;
  memoryGib?: number;
  custom?: Record<string, number>;
  /** The model of each. */
  gpus?: string[];
}

/** For tests: the real deciders on a ledger in memory. A node's connection is named as the node is. */
export class TestLedger {
  readonly cluster = emptyCluster();
  /** Events that no follower has taken yet. */
  readonly unread: LedgerEvent[] = [];
  nowMs = Date.UTC(2030, 0);

  decide<Result>(decision: (context: Context) => Decision<Result>): Result {
    const context = {
      cluster: this.cluster,
      nowMs: this.nowMs,
      actor: 'test',
      idTag: 't',
    };
    return drive(context, { command: 'test' }, decision(context), (event) => this.unread.push(event));
  }

  record(fact: Fact): void {
    this.decide(function* () {
      yield fact;
    });
  }

  join(node: string, { cpu = 4, memoryGib = 16, custom, gpus, ...rest }: NodeShape = {}): void {
    const cards = gpus?.map((model, index) => ({
      uuid: `${node}-${index}`,
      index,
      model,
      memoryBytes: 80 * GIB,
    }));
    const resources = { cpuMillis: cpu * 1000, memoryBytes: memoryGib * GIB, custom };
    const offer = {
      resources,
      labels: {},
      address: node,
      maxTasks: 1000,
      slices: cards && [gpuSlice(node, cards)],
      ...rest,
    };
    const registration = { connection: node, gateway: 'g', journal: node, generation: 1, token: 't' };
    this.record({ type: 'node.registered', data: { node, ...registration, offer } });
  }

  lose(node: string): void {
    this.decide((context) => loseNode(context, nodeNamed(this.cluster, node), 'silent'));
  }

  submit(job: Omit<JobInput, 'command'> = {}): string {
    return this.decide((context) =>
      submitJob(context, job.project ?? 'p', parse(jobInput, { command: ['true'], ...job })),
    );
  }

  create(name: string, group: Omit<GroupInput, 'name'>): void {
    this.decide((context) => createGroup(context, 'p', parse(groupInput, { name, ...group })));
  }

  apply(...objects: object[]): void {
    const filed = objects.map((object) => ({ object: parse(manifestObject, object), project: 'p' }));
    this.decide((context) => applyObjects(context, filed));
  }

  report({ node: { name: node } }: Attempt, report: AttemptReport): void {
    this.decide((context) =>
      takeNodeReport(context, { kind: 'attempt', node, connection: node, viewVersion: 0, report }),
    );
  }

  end(attempt: Attempt, reason: 'EXITED' | 'OOM' | 'STOPPED' = 'EXITED'): void {
    this.report(attempt, {
      kind: 'ended',
      attempt: attempt.id,
      reason,
      exitCode: reason === 'EXITED' ? 0 : undefined,
    });
  }

  finish(job: string): void {
    for (const attempt of this.attemptsOf(job)) this.end(attempt);
  }

  propose(proposals: readonly Proposal[]): Result<'placement.propose'>['refused'] {
    return proposals.flatMap((proposal, index) => {
      const code = this.decide((context) => dispose(context, proposal));
      return code ? [{ index, code }] : [];
    });
  }

  attemptsOf(job: string): Attempt[] {
    return [...(this.cluster.jobs.get(job)?.attempts ?? [])];
  }

  /** The node of each of a job's attempts, or of each of a group's bundles. */
  nodesOf(name: string): (string | undefined)[] {
    return (this.cluster.groups.get(name)?.bundles ?? this.attemptsOf(name)).map(({ node }) => node?.name);
  }
}
