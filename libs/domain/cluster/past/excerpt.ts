/**
 * The state of a few jobs, nodes and groups at a past position.
 *
 * Replaying the whole cluster to show one node takes seconds when it is large. But what is kept of a job changes only by
 * events that name it, and the same nearly holds for nodes and groups. So an excerpt restores only their rows of a
 * snapshot, and applies only their events, through the same decoders and evolvers as any other replay. Whatever else
 * those refer to gets a stand-in, such as the job of an attempt on the node. Where a stand-in would give a wrong answer,
 * the excerpt says what it lacks, and is made again with that.
 */
import { edgesOf, type JobSpec, type LedgerEvent, type NodeOffer } from '#contracts';
import { nothingUsed } from '../../fit/index.js';
import { emptyCluster, type Cluster } from '../cluster.js';
import { isJob, type Job } from '../entities.js';
import { evolve } from '../evolve.js';
import { addJob } from '../jobs/evolve.js';
import { addNode } from '../nodes/evolve.js';
import { CLUSTER_ROWS, rowsOfChunk } from '../snapshot.js';
import { subjectOfEvent, type Subject } from './subject.js';

export interface Focus {
  jobs?: readonly string[];
  nodes?: readonly string[];
  groups?: readonly string[];
  /** Also the jobs that these jobs wait for, and what runs inside these groups. */
  related?: boolean;
}

/** A row of a snapshot, or an event. */
export interface Step {
  readonly subject: Subject;
  /** Rows come before events. */
  readonly order: number;
  apply(cluster: Cluster): unknown;
}

/** The name under which the steps of the whole cluster are found. Every excerpt needs them. */
export const CLUSTER = '';

/** More than a snapshot has chunks, and more than a chunk has rows. */
const SPAN = 2 ** 24;

const NO_SPEC: JobSpec = {
  command: [],
  demand: nothingUsed(),
  tasks: Number.MAX_SAFE_INTEGER,
  priority: 0,
  retries: 0,
  graceMs: 0,
};
const NO_OFFER: NodeOffer = { resources: nothingUsed(), labels: {}, address: '', maxTasks: 0 };
const NO_REGISTRATION = { connection: '', gateway: '', journal: '', generation: 0, token: '' };

export function namesOf({ of, job, node, group }: Subject): string[] {
  return of === 'cluster' ? [CLUSTER] : [job, node, group].filter((name) => name !== undefined);
}

/** Matches JSON that has a string which ends in one of these texts. */
export function patternOf(texts: readonly string[]): RegExp {
  return new RegExp(
    texts
      .map((text) =>
        JSON.stringify(text)
          .slice(1)
          .replace(/[^\w-]/g, '\\$&'),
      )
      .join('|'),
  );
}

/** Passes every chunk of a snapshot that has a row with one of these names, and few others. */
export function chunkFilterFor(names: readonly string[]): (chunk: string) => boolean {
  const others = names.filter((name) => name !== CLUSTER);
  const patterns = [others.length < names.length && CLUSTER_ROWS, others.length > 0 && patternOf(others)];
  return (chunk) => patterns.some((pattern) => pattern && pattern.test(chunk));
}

export function stepsOfChunk(chunk: string, index: number): Step[] {
  return Array.from(rowsOfChunk(chunk), ([subject, apply], row) => ({
    subject,
    order: (index - SPAN) * SPAN + row,
    apply,
  }));
}

export function stepOfEvent(event: LedgerEvent): Step {
  const apply = (cluster: Cluster): void => {
    if (event.type === 'attempt.placed') letStart(cluster.jobs.get(event.data.job), event.data.task);
    cluster.position = event.position - 1;
    evolve(cluster, event);
  };
  return { subject: subjectOfEvent(event), order: event.position, apply };
}

const isStandIn = (work: Job): boolean => work.position === 0;

function letStart(job: Job | undefined, task: number): void {
  if (job && isStandIn(job) && !job.tasks.waiting.some(({ indexes }) => indexes.has(task)))
    job.tasks.add('waiting', task, task + 1);
}

export class Excerpt {
  private readonly jobs: Set<string>;
  private readonly nodes: Set<string>;
  private readonly groups: Set<string>;

  /** `offerOf` gives the address of a node that is not in the focus. */
  constructor(
    private readonly focus: Focus,
    private readonly offerOf: (node: string) => NodeOffer | undefined,
  ) {
    this.jobs = new Set(focus.jobs);
    this.nodes = new Set(focus.nodes);
    this.groups = new Set(focus.groups);
  }

  /** Those whose steps it needs. */
  get names(): string[] {
    return [...new Set([CLUSTER, ...this.jobs, ...this.nodes, ...this.groups])];
  }

  /**
   * From the steps of its names up to the position, in their order. It yields after each, and gives nothing if it needs
   * more names. The stand-ins have no name, project or owner, and are left only where attempts refer to them.
   */
  *build(steps: readonly Step[], position: number): Generator<void, Cluster | undefined, void> {
    const size = this.size;
    const wanted = steps.filter(({ subject }) => this.wants(subject));
    // Bundles and kept rooms are released by events that do not name their nodes.
    for (const { subject } of wanted) {
      if (subject.group !== undefined) this.groups.add(subject.group);
      if (subject.of === 'room' && subject.job !== undefined) this.jobs.add(subject.job);
    }
    if (this.size > size) return undefined;

    const cluster = emptyCluster();
    for (const { subject, apply } of wanted) {
      if (subject.attempt !== undefined && !cluster.attempts.has(subject.attempt)) continue;
      this.addStandIns(cluster, subject);
      yield void apply(cluster);
    }
    cluster.position = position;
    for (const job of cluster.jobs.values()) if (isStandIn(job)) cluster.jobs.delete(job.id);
    for (const name of cluster.nodes.keys()) if (!this.nodes.has(name)) cluster.nodes.delete(name);
    // Only its job's timeout tells whether an attempt outlasts a maintenance.
    for (const { maintenance, attempts } of cluster.nodes.values())
      for (const { job } of maintenance ? attempts : []) this.jobs.add(job.id);
    if (this.focus.related) this.addRelated(cluster);
    return this.size > size ? undefined : cluster;
  }

  private get size(): number {
    return this.jobs.size + this.nodes.size + this.groups.size;
  }

  private wants({ of, job = CLUSTER, node = CLUSTER, group = CLUSTER }: Subject): boolean {
    return (
      of === 'cluster' ||
      this.jobs.has(job) ||
      (of !== 'job' && this.nodes.has(node)) ||
      (of === 'group' && this.groups.has(group))
    );
  }

  private addStandIns(cluster: Cluster, { job: id, node: name }: Subject): void {
    if (name !== undefined && !this.nodes.has(name) && !cluster.nodes.has(name))
      addNode(cluster, { name, offer: this.offerOf(name) ?? NO_OFFER, registration: NO_REGISTRATION });
    if (id !== undefined && !this.jobs.has(id) && !cluster.jobs.has(id)) {
      const unknown = { project: '', owner: '', unixAccount: undefined, position: 0, submittedAtMs: 0 };
      addJob(cluster, { id, spec: NO_SPEC, ...unknown });
    }
  }

  private addRelated({ jobs, groups }: Cluster): void {
    const { focus } = this;
    const named = [
      ...(focus.jobs ?? []).map((id) => jobs.get(id)),
      ...(focus.groups ?? []).map((it) => groups.get(it)),
    ];
    for (const work of named.flatMap((it) => it ?? []))
      if (isJob(work)) for (const [, parent] of edgesOf(work.spec.dependencies)) this.jobs.add(parent);
      else for (const { node } of work.bundles) if (node) this.nodes.add(node.name);
  }
}
