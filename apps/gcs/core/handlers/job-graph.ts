/**
 * Finds the part of a pipeline that lies around a job.
 *
 * A plain breadth-first search would spend its whole limit on one wide stage, and never reach the job that joins it. So
 * in each round every job that was found gives only a few more of its parents, and of its dependents. It takes many
 * turns, so what ends meanwhile may be left to the next search.
 */
import {
  condition,
  dependenciesAmong,
  edgesOf,
  GRAPH_LIMITS,
  type Checked,
  type Dependencies,
  type GraphJob,
  type JobSpec,
} from '#contracts';
import { type Cluster, type Job, referencesOf, unknownJob } from '#domain/cluster';
import { sees } from '../access/caller.js';
import type { Call, Handlers } from '../call.js';
import { RetryRecords } from '../ledger/retry-records.js';
import { first } from '../paging.js';
import { liveJob } from './jobs.js';

const NEIGHBOURS_A_ROUND = 6;

interface Vertex {
  id: string;
  position: number;
  dependencies: Dependencies | undefined;
  parents: Set<string>;
  /** Those that failed, then the live ones, then the rest: of each, up to one more than a graph can hold. */
  dependents: Set<string>;
}

function vertexOf(id: string, position: number, spec: JobSpec): Vertex {
  const { dependencies } = spec;
  return { id, position, dependencies, parents: referencesOf([spec]), dependents: new Set() };
}

/** Whether it depends on a job that has ended, to which the state keeps no link. */
function hasEndedParent({ spec: { dependencies }, parents }: Job): boolean {
  return (
    !!dependencies &&
    condition.options.some((name) => (dependencies[name]?.length ?? 0) > (parents?.[name]?.size ?? 0))
  );
}

class GraphSearch {
  private readonly found = new Map<string, Vertex>();
  private readonly asked = new Set<string>();
  /** Those that were asked for, and that the caller does not see. */
  private readonly hidden = new Set<string>();
  private readonly records: RetryRecords;
  /** The live dependents of ended jobs. One pass over the state finds them, when the first such job is met. */
  private dependentsOfEnded: Map<string, string[]> | undefined;
  private edges = 0;

  constructor(
    private readonly call: Call,
    private readonly request: Checked<'job.graph'>,
  ) {
    this.records = new RetryRecords(call.term.ports.store, call.term.readModel, call.caller.projects);
  }

  async run(): Promise<GraphJob[]> {
    const { job } = this.request;
    for (let ids = [job]; ids.length > 0; ids = this.nextRound())
      for (const vertex of await this.read(ids)) await this.add(vertex);
    if (this.found.size === 0) unknownJob(job);
    return [...this.found.values()].sort((a, b) => a.position - b.position).map((it) => this.describe(it));
  }

  private nextRound(): string[] {
    const { found, asked, request } = this;
    const ids = new Set<string>();
    for (const { parents, dependents } of this.edges < GRAPH_LIMITS.edges ? found.values() : [])
      for (const side of [parents, dependents])
        for (const id of first(side, NEIGHBOURS_A_ROUND, (it) => !asked.has(it))) ids.add(id);
    // Jobs that are hidden or have too many edges take no room, so the reads need a bound of their own.
    return first(ids, Math.min(request.limit - found.size, 2 * request.limit - asked.size));
  }

  private isShown(job: Job): boolean {
    return job.position < (this.request.before ?? Infinity) && sees(this.call.caller, job);
  }

  /** Each with its live dependents. */
  private async read(ids: string[]): Promise<Vertex[]> {
    const { call, request } = this;
    const vertices = new Map<string, Vertex>();
    await call.read((cluster) => {
      for (const id of ids) {
        const job = liveJob(call, cluster, id);
        if (!job) this.dependentsOfEnded ??= this.indexDependents(cluster);
        if (!job || !this.isShown(job)) continue;
        const vertex = vertexOf(id, job.position, job.spec);
        for (const linked of Object.values(job.dependents ?? {}))
          for (const dependent of first(linked ?? [], request.limit + 1, (it) => this.isShown(it)))
            vertex.dependents.add(dependent.id);
        vertices.set(id, vertex);
      }
    });
    const keys = ids.filter((id) => !vertices.has(id));
    const filter = { keys, projects: call.caller.projects, before: request.before, limit: keys.length };
    const specs =
      keys.length > 0
        ? await call.term.ports.store.findRecords({ kind: 'spec', order: 'oldest', ...filter })
        : [];
    for (const { key, position, body } of specs) {
      const dependents = new Set(this.dependentsOfEnded?.get(key));
      vertices.set(key, { ...vertexOf(key, position, JSON.parse(body) as JobSpec), dependents });
    }
    for (const id of ids) {
      this.asked.add(id);
      if (!vertices.has(id)) this.hidden.add(id);
    }
    return ids.flatMap((id) => vertices.get(id) ?? []);
  }

  private indexDependents({ jobs }: Cluster): Map<string, string[]> {
    const index = new Map<string, string[]>();
    for (const job of jobs.values()) {
      if (!hasEndedParent(job) || !this.isShown(job)) continue;
      for (const [, parent] of edgesOf(job.spec.dependencies)) {
        const known = index.get(parent);
        if (!known) index.set(parent, [job.id]);
        else if (known.length <= this.request.limit) known.push(job.id);
      }
    }
    return index;
  }

  private async add(vertex: Vertex): Promise<void> {
    const { found, request } = this;
    const joins = ({ id, parents }: Vertex): boolean => parents.has(vertex.id) || vertex.parents.has(id);
    const edges = [...found.values()].filter(joins).length;
    if (this.edges + edges > GRAPH_LIMITS.edges) return;
    this.edges += edges;
    found.set(vertex.id, vertex);
    const bounds = { before: request.before, limit: request.limit + 1 };
    const { failed, all } = await this.records.firstDependentsOf(vertex.id, bounds);
    vertex.dependents = new Set([...failed, ...vertex.dependents, ...all]);
  }

  private describe({ id, dependencies, parents, dependents }: Vertex): GraphJob {
    const { found, hidden } = this;
    const hasMore = (side: Set<string>): true | undefined =>
      [...side].some((it) => !found.has(it) && !hidden.has(it)) || undefined;
    return {
      id,
      dependencies: dependenciesAmong(dependencies, (it) => found.has(it)),
      moreParents: hasMore(parents),
      moreDependents: hasMore(dependents),
    };
  }
}

export const jobGraphHandlers: Handlers<'job.graph'> = {
  'job.graph': async (request, call) => ({ jobs: await new GraphSearch(call, request).run() }),
};
