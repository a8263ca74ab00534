import { setTimeout as sleep } from 'node:timers/promises';
import type { BerthClient, JobChange } from '#client';
import {
  BerthError,
  counted,
  formatDuration,
  jobsNamedBy,
  type JobSummary,
  type OutputStream,
  type TaskCounts,
} from '#contracts';
import { describeOutcome } from '../jobs/outcome.js';
import { formatProgress } from '../jobs/progress.js';
import { askWhy, EXPLAIN_INTERVAL_MS, MOMENT_MS } from '../jobs/watch.js';
import { shortened } from '../output/format.js';
import { note, plain } from '../output/print.js';
import { canRedraw, Screen } from '../output/screen.js';
import { fateOf, Tally } from './result.js';

/** A larger pipeline gets a line only for each tenth of it, and for its first failures. */
export const LISTED_JOBS = 200;
const LISTED_FAILURES = 20;
const NAME_LENGTH = 32;
const FRAME_MS = 1000;

export interface PipelineJob {
  id: string;
  name?: string;
}

/** Follows the jobs of a pipeline to their ends, and shows how they get on. */
export class PipelineWatch {
  readonly tally = new Tally();
  /** The label of each by its id, with parents before their dependents. */
  readonly unfinished: Map<string, string>;
  readonly ended = new Map<string, JobSummary>();
  /** When each was seen to start. */
  private readonly running = new Map<string, number>();
  private readonly screen = new Screen();
  private readonly isDrawn = canRedraw('stderr') || canRedraw('stdout');
  private readonly total: number;
  private readonly names: Map<string, string | undefined>;
  /** Of the running jobs that are shown, as of the last look. */
  private tasks = new Map<string, TaskCounts>();
  private explainAtMs = performance.now() + MOMENT_MS;
  private told: string | undefined;

  constructor(
    private readonly client: BerthClient,
    jobs: readonly PipelineJob[],
    private readonly stream: OutputStream,
  ) {
    const labels = jobs.map(({ name = '' }) => shortened(plain(name), NAME_LENGTH));
    const width = labels.reduce((widest, { length }) => Math.max(widest, length && length + 2), 0);
    this.unfinished = new Map(jobs.map(({ id }, at) => [id, (labels[at] ?? '').padEnd(width)]));
    this.total = jobs.length;
    this.names = new Map(jobs.map(({ id, name }) => [id, name]));
  }

  /** Throws once the signal fires. */
  async run(signal: AbortSignal): Promise<void> {
    const leaving = new AbortController();
    const looking = this.lookNowAndThen(leaving.signal);
    try {
      await Promise.race([looking, this.follow(signal)]);
    } finally {
      leaving.abort();
      await this.screen.close();
    }
  }

  private async follow(signal: AbortSignal): Promise<void> {
    for await (const change of this.client.followJobs(this.unfinished.keys(), { signal })) {
      const label = this.unfinished.get(change.id);
      const line = this.record(change);
      this.draw();
      this.explainAtMs = performance.now() + MOMENT_MS;
      const isFailure = change.type === 'ended' && change.job.state === 'FAILED';
      if (this.total <= LISTED_JOBS || (isFailure && this.tally.counts.failed <= LISTED_FAILURES))
        await this.say(`${label}${line}`);
      const isTenth = this.ended.size % Math.ceil(this.total / 10) === 0 && this.unfinished.size > 0;
      if (this.total > LISTED_JOBS && change.type === 'ended' && isTenth) await this.say(this.progress());
    }
  }

  private record(change: JobChange): string {
    const { id } = change;
    if (change.type === 'started') {
      this.running.set(id, performance.now());
      return `${id} started`;
    }
    const fate = fateOf(change.job);
    this.tally.counts[fate]++;
    this.ended.set(id, change.job);
    this.unfinished.delete(id);
    this.running.delete(id);
    if (fate === 'not needed') return `${id} was not needed`;
    const related = jobsNamedBy(change.job.cancellation).map(
      (other) =>
        this.ended.get(other) ?? { id: other, name: this.names.get(other), state: 'RUNNING' as const },
    );
    return describeOutcome(change.job, related);
  }

  private say(line: string): Promise<void> {
    return this.screen.write(this.stream, [Buffer.from(`${plain(line)}\n`)]);
  }

  private progress(): string {
    const running = this.running.size > 0 ? [`${this.running.size} running`] : [];
    const terms = [...this.tally.terms(), ...running].join(', ');
    return `${this.ended.size} of ${counted(this.total, 'job')} ended${terms && `: ${terms}`}`;
  }

  /** Events say nothing of why a job waits, and only with much arithmetic how far an array is. */
  private async lookNowAndThen(signal: AbortSignal): Promise<void> {
    for (;;) {
      await sleep(FRAME_MS, undefined, { signal });
      if (this.isDrawn) await this.countTasks(signal);
      this.draw();
      if (performance.now() >= this.explainAtMs) await this.explain(signal);
    }
  }

  private shownIds(): string[] {
    const ids = [];
    for (const id of this.running.keys()) if (ids.push(id) === this.screen.liveRows) break;
    return ids;
  }

  private async countTasks(signal: AbortSignal): Promise<void> {
    try {
      const jobs = await this.client.describeJobs(this.shownIds(), { signal, retryForMs: 0 });
      this.tasks = new Map(jobs.map(({ id, tasks }) => [id, tasks]));
    } catch (error) {
      if (!(error instanceof BerthError)) throw error;
    }
    signal.throwIfAborted();
  }

  private draw(): void {
    if (!this.isDrawn) return;
    const lines = this.shownIds().map((id) => {
      const seconds = Math.ceil((performance.now() - (this.running.get(id) ?? 0)) / 1000);
      const tasks = this.tasks.get(id);
      const bar = tasks && tasks.total > 1 ? ` ${formatProgress(tasks)}` : '';
      return `${this.unfinished.get(id)}${id} running for ${formatDuration(seconds * 1000)}${bar}`;
    });
    this.screen.show('tasks', lines);
    this.screen.show('job', [this.progress()]);
  }

  /** The first job that has not ended waits for no other of the pipeline. */
  private async explain(signal: AbortSignal): Promise<void> {
    const [id, label = ''] = this.unfinished.entries().next().value ?? [];
    if (id === undefined || this.running.size > 0) return;
    const why = await askWhy(this.client, id);
    // Its start may not have been read yet.
    const reason = why?.state === 'PENDING' && why.prospect !== 'fits' && why.summary;
    signal.throwIfAborted();
    this.explainAtMs = performance.now() + (reason ? EXPLAIN_INTERVAL_MS : MOMENT_MS);
    const line = `${label.trim() || id} is waiting: ${reason}`;
    if (!reason || line === this.told) return;
    this.told = line;
    note(line);
  }
}
