import fc from 'fast-check';
import { expect, it } from 'vitest';
import { BerthError, condition } from '#contracts';
import { audit, TestPlanner } from '../../testing/index.js';
import { IndexRanges } from '../index.js';

const INDEXES = [0, 1, 2];

type State = 'open' | 'succeeded' | 'failed' | 'cancelled' | 'ruled out';

/** The latest run of each task of a graph, from events alone. Nodes are numbered with parents first. */
class Model {
  readonly runs: { job: string; state: State }[][] = [];
  readonly nodeOf = new Map<string, number>();
  private readonly hasRun = new Set<number>();

  constructor(private readonly edges: [name: string, parent: number][][]) {}

  see({ type, data }) {
    if (type === 'job.submitted') {
      const node = this.nodeOf.get(data.spec.retryOf?.original) ?? this.runs.push([]) - 1;
      this.nodeOf.set(data.job, node);
      for (const index of data.spec.indexes
        ? IndexRanges.parse(data.spec.indexes)
        : Array(data.spec.tasks).keys()) {
        expect(['open', 'succeeded']).not.toContain(this.runs[node][index]?.state);
        this.runs[node][index] = { job: data.job, state: 'open' };
      }
    }
    const node = this.nodeOf.get(data.job);
    if (type === 'attempt.placed')
      for (const parent of this.parents(node, 'after', 'afterEach')) {
        const needed = this.parents(node, 'after').includes(parent) ? INDEXES : [data.task];
        for (const index of needed) expect(this.runs[parent][index].state).toBe('succeeded');
      }
    if (type === 'attempt.ended' && data.verdict.outcome !== 'CANCELLED') {
      this.runs[node][data.task].state = data.verdict.outcome.toLowerCase();
      this.hasRun.add(node);
    }
    if (type !== 'job.cancelling' && type !== 'task.cancelling') return;
    for (const run of [...(data.tasks ? IndexRanges.parse(data.tasks) : INDEXES)].map(
      (it) => this.runs[node][it],
    )) {
      if (run.job !== data.job) continue;
      if (run.state === 'open') run.state = data.dependency ? 'ruled out' : 'cancelled';
      else if (run.state === 'ruled out' && !data.dependency && !data.tasks) run.state = 'cancelled';
    }
  }

  /** For each node, the tasks that a retry of these must run. */
  expected(named: number, among: number[]): number[][] {
    const rerun: number[][] = [];
    const stateOf = (node, index) => (rerun[node]?.includes(index) ? 'open' : this.runs[node][index].state);
    const isGood = (node, index) => ['open', 'succeeded'].includes(stateOf(node, index));
    const mayFail = (node) => INDEXES.some((index) => ['open', 'failed'].includes(stateOf(node, index)));
    for (const node of this.runs.keys()) {
      const isReached = (index) =>
        this.parents(node, 'after', 'afterFailed').some((parent) => rerun[parent].length > 0) ||
        this.parents(node, 'afterEach').some((parent) => rerun[parent].includes(index));
      const isWanted = (index) =>
        (node === named && among.includes(index) && !isGood(node, index)) ||
        (stateOf(node, index) === 'ruled out' && isReached(index));
      const canRun = (index) =>
        this.parents(node, 'after').every((parent) => INDEXES.every((it) => isGood(parent, it))) &&
        this.parents(node, 'afterEach').every((parent) => isGood(parent, index)) &&
        (this.hasRun.has(node) || this.parents(node, 'afterFailed').every(mayFail));
      rerun.push(INDEXES.filter((index) => isWanted(index) && canRun(index)));
    }
    return rerun;
  }

  private parents(node: number, ...names: string[]): number[] {
    return this.edges[node].flatMap(([name, parent]) => (names.includes(name) ? parent : []));
  }
}

const edge = fc.tuple(fc.constantFrom('after', 'afterEach', ...condition.options), fc.nat());
const graph = fc
  .array(fc.array(edge, { maxLength: 3 }), { minLength: 2, maxLength: 7 })
  .map((nodes) => nodes.map((edges, node) => (node ? edges.map(([name, at]) => [name, at % node]) : [])));
const move = fc.constantFrom(
  'succeed',
  'succeed',
  'succeed',
  'fail',
  'fail',
  'retry',
  'retry',
  'choose',
  'cancel',
  'restart',
);
const steps = fc.array(fc.tuple(move, fc.nat(), fc.nat(3)), { maxLength: 80, size: 'max' });

it('retries on random graphs what a simple model does, and starts nothing before its parents', () => {
  let downstreamJobs = 0;
  const property = fc.property(graph, steps, (edges, steps) => {
    const [ledger, model] = [new TestPlanner(), new Model(edges)];
    ledger.join('a', { cpu: 64 });
    const ids: string[] = [];
    for (const parents of edges) {
      const under = (name) => parents.flatMap(([it, parent]) => (it === name ? ids[parent] : []));
      ids.push(
        ledger.submit({ array: 3, ...Object.fromEntries(condition.options.map((it) => [it, under(it)])) }),
      );
    }
    let seen = 0;
    const settle = () => {
      ledger.run();
      while (seen < ledger.events.length) model.see(ledger.events[seen++]);
    };

    const retry = (job, among) => {
      const expected = model.expected(model.nodeOf.get(job), among);
      const actual = edges.map(() => []);
      try {
        const { retries, downstream } = ledger.retry(job, { tasks: among.join() });
        downstreamJobs += downstream.length;
        for (const id of [...retries.map((it) => it.job), ...downstream]) {
          const { spec, tasks } = ledger.job(id);
          expect(tasks.cancelled.size).toBe(0);
          actual[model.nodeOf.get(spec.retryOf.original)] = [...tasks.all];
        }
      } catch (error) {
        if (!(error instanceof BerthError) || error.code === 'invalid') throw error;
      }
      expect(actual).toEqual(expected);
    };

    for (const [kind, choice, index] of steps) {
      settle();
      const pick = ([...items]) => items[choice % items.length];
      const [attempt, live] = [pick(ledger.cluster.attempts.keys()), pick(ledger.cluster.jobs.values())];
      const job = pick(model.nodeOf.keys());
      const all = [...ledger.job(job).tasks.all];
      if (kind === 'restart') ledger.restart();
      else if (kind === 'retry') retry(job, all);
      else if (kind === 'choose') retry(job, [all[index % all.length]]);
      else if (kind === 'cancel' && live) {
        ledger.cancel(live.id, live.tasks.all.has(index) ? { tasks: index } : {});
        for (const { id, stopping } of ledger.attemptsOf(live.id))
          if (stopping) ledger.end(id, { reason: 'CANCELLED' });
      } else if (attempt) ledger.end(attempt, { exitCode: kind === 'fail' ? 1 : 0 });
    }
    for (settle(); ledger.cluster.attempts.size > 0; settle())
      for (const attempt of [...ledger.cluster.attempts.keys()]) ledger.end(attempt);
    expect([[...ledger.cluster.jobs.keys()], audit(ledger.events).violations]).toEqual([[], []]);
  });
  fc.assert(property, { seed: 1, numRuns: 150 });
  expect(downstreamJobs).toBeGreaterThan(150);
});
