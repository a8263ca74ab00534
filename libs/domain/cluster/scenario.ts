import {
  BerthError,
  commands,
  parse,
  type AttemptReport,
  type Checked,
  type EventData,
  type EventType,
  type GroupInput,
  type Input,
  type JobInput,
  type LedgerEvent,
  type NodeOffer,
  type NodeReport,
  type Proposal,
  type Rules,
} from '#contracts';
import { emptyCluster, existing, type Cluster } from './cluster.js';
import { enforceDeadlines } from './deadlines.js';
import type { Context, Decision } from './decision.js';
import { DEFAULT_RULES, recordRules } from './rules.js';
import { drive } from './drive.js';
import { createGroup } from './groups/create.js';
import { submitJob } from './jobs/submit.js';
import { drainNode } from './nodes/drain.js';
import { loseNode } from './nodes/lose.js';
import { registerNode } from './nodes/register.js';
import { takeNodeReport } from './nodes/reports.js';
import { dispose } from './proposals/dispose.js';
import { restoreCluster, snapshotOf } from './snapshot.js';
import { createToken } from './tokens/decide.js';

type Said = NodeReport extends infer Report
  ? Report extends unknown
    ? Omit<Report, 'node' | 'connection'>
    : never
  : never;
type Ended = Partial<Extract<AttemptReport, { kind: 'ended' }>>;

/** For tests: a cluster that is driven by the real decisions, with nothing around it. */
export class Scenario {
  cluster: Cluster = emptyCluster();
  nowMs = 1_000_000;
  readonly events: LedgerEvent[] = [];
  private connections = 0;

  constructor(rules: Partial<Rules> = {}) {
    this.run((context) => recordRules(context, { ...DEFAULT_RULES, ...rules }));
  }

  run<T>(decide: (context: Context) => Decision<T>): T {
    const context = {
      cluster: this.cluster,
      nowMs: this.nowMs,
      actor: 'test',
      idTag: 't',
    };
    return drive(context, { command: 'test' }, decide(context), (event) =>
      this.events.push(JSON.parse(JSON.stringify(event)) as LedgerEvent),
    );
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
    this.cluster = restoreCluster(snapshotOf(this.cluster));
  }

  wait(forMs: number): void {
    this.nowMs += forMs;
    this.run(enforceDeadlines);
  }

  /** Four cores and 8 GiB, unless the offer says otherwise. Gives the stale attempts. */
  join(
    node: string,
    offer: Partial<NodeOffer> = {},
    hello: Partial<Checked<'node.register'>> = {},
  ): string[] {
    const digest = `digest of ${node}`;
    this.run((context) => createToken(context, { name: `node-${node}`, role: 'worker', node, digest }));
    const generation = ++this.connections;
    const whole = {
      resources: { cpuMillis: 4000, memoryBytes: 2 ** 33 },
      labels: {},
      address: `${node}.lan`,
      maxTasks: 100,
      ...offer,
    };
    const from = { node, digest, gateway: 'g', connection: `c${generation}`, journal: node, generation };
    return this.run((context) =>
      registerNode(context, { ...from, offer: whole, active: [], finished: [], ...hello }),
    );
  }

  kill(node: string): void {
    this.run((context) => loseNode(context, existing(context.cluster.nodes, node), 'closed'));
  }

  drain(node: string, terms: Omit<Input<'node.drain'>, 'node'> = {}): void {
    this.run((context) => drainNode(context, parse(commands['node.drain'].input, { node, ...terms })));
  }

  submit(job: Partial<JobInput> = {}): string {
    return this.run((context) =>
      submitJob(context, 'default', parse(commands['job.submit'].input, { command: ['true'], ...job })),
    );
  }

  createGroup(group: GroupInput): void {
    this.run((context) => createGroup(context, 'default', parse(commands['group.create'].input, group)));
  }

  /** Gives the code of the refusal, if any. */
  propose(proposal: Proposal): string | undefined {
    return this.run((context) => dispose(context, proposal));
  }

  /** Seats the bundles that have no node, in order. */
  placeGroup(name: string, ...nodes: string[]): string | undefined {
    const { id, bundles } = existing(this.cluster.groups, name);
    const missing = bundles.filter(({ node }) => !node);
    return this.propose({
      kind: 'group',
      group: name,
      id,
      seats: nodes.map((node, at) => ({ node, bundle: missing[at]?.index })),
    });
  }

  /** Places the job's next task, or its gang, and gives the attempts. */
  place(job: string, ...seats: (string | { node: string; bundle: number })[]): string[] {
    const { spec, requeued, attempts } = existing(this.cluster.jobs, job);
    const all = seats.map((seat) => (typeof seat === 'string' ? { node: seat } : seat));
    const [task] = requeued;
    const refusal = this.propose(
      spec.gang
        ? { kind: 'gang', job, seats: all }
        : { kind: 'task', job, task, seat: all[0] ?? { node: '' } },
    );
    if (refusal) throw new BerthError(refusal, refusal);
    return [...attempts].slice(-all.length).map(({ id }) => id);
  }

  /** Places, admits and starts. */
  start(job: string, ...seats: Parameters<Scenario['place']>[1][]): string[] {
    const attempts = this.place(job, ...seats);
    for (const attempt of attempts) this.report({ kind: 'admitted', attempt, port: 5000 });
    for (const attempt of attempts) this.report({ kind: 'started', attempt, startedAtMs: this.nowMs });
    return attempts;
  }

  say(node: string, said: Said): void {
    const { connection } = existing(this.cluster.nodes, node).registration;
    this.run((context) => takeNodeReport(context, { node, connection, ...said }));
  }

  report(report: AttemptReport, viewVersion = 1): void {
    this.say(existing(this.cluster.attempts, report.attempt).node.name, {
      kind: 'attempt',
      viewVersion,
      report,
    });
  }

  /** With code 0, unless the ending says otherwise. */
  end(attempt: string, ending: Ended = { exitCode: 0 }): void {
    this.report({ kind: 'ended', attempt, reason: 'EXITED', ...ending });
  }
}
