import type { JobInput } from '#contracts';
import type { NodeShape } from './test-ledger.js';
import { TestPlanner } from './test-planner.js';

/** For tests of preemption: a planner whose workers start all that is placed. */
export class TestPreemption extends TestPlanner {
  /** Nodes n0, n1 and so on, each with this many H100s and plenty of all else. */
  withGpus(nodes: number, each: number, shape: NodeShape = {}): this {
    for (let at = 0; at < nodes; at++)
      this.join(`n${at}`, { cpu: 64, memoryGib: 512, gpus: Array<string>(each).fill('H100'), ...shape });
    return this;
  }

  override run(afterMs = 0): number {
    const proposed = super.run(afterMs);
    const fresh = [...this.cluster.attempts.values()].filter(({ startedAtMs }) => startedAtMs === undefined);
    for (const { id } of fresh) this.report({ kind: 'admitted', attempt: id, port: 5000 });
    for (const { id } of fresh) this.report({ kind: 'started', attempt: id, startedAtMs: this.nowMs });
    return proposed + (fresh.length > 0 ? this.run() : 0);
  }

  /** Submits and plans. A task takes one GPU, unless the job says otherwise. */
  add(job: Partial<JobInput> = {}): string {
    const id = this.submit({ gpu: 1, ...job });
    this.run();
    return id;
  }

  /** Lets the time pass and plans; then the victims exit, and whatever can is placed. */
  evictAfter(afterMs = this.cluster.rules.minRunMs): void {
    this.run(afterMs);
    for (const { id } of [...this.cluster.victims]) this.end(id, { reason: 'STOPPED' });
    this.wait(0);
    this.run();
  }

  /** How many attempts each job has. */
  running(...jobs: string[]): number[] {
    return jobs.map((job) => this.attemptsOf(job).length);
  }

  /** The job and the rule of each attempt that was preempted so far. */
  get victims(): string[] {
    return this.all('attempt.preempted').map(({ job, rule }) => `${job} ${rule}`);
  }
}
