import { edgesOf, parseIndexes, type EventData, type LedgerEvent } from '#contracts';
import { Check } from './check.js';
import { TaskStates } from './task-states.js';
import { statesOf, type AuditedJob, type TaskCheck } from './tasks.js';

/** What a dependent needs to know of a job, live or ended. */
interface Parent {
  id: string;
  isLive: boolean;
  position: number;
  /** The same for a job and its retries. */
  original: string;
  /** Absent for an ended job that succeeded and was no retry, of which nothing is kept. */
  tasks: TaskStates | undefined;
}

const hasUnsuccessful = ({ tasks }: Parent): boolean =>
  !!tasks && tasks.count('FAILED') + tasks.count('CANCELLED') > 0;

const endedUnsuccessfully = (parent: Parent | undefined, task: number): boolean =>
  ['FAILED', 'CANCELLED'].includes(parent?.tasks?.of(task) ?? '');

/** A job and those of its retries that are listed with it, newest first. */
function linesOf(parents: Parent[]): Parent[][] {
  const lines = new Map<string, Parent[]>();
  for (const parent of parents.sort((a, b) => b.position - a.position))
    lines.set(parent.original, [...(lines.get(parent.original) ?? []), parent]);
  return [...lines.values()];
}

/** The job of the line that speaks for the task, unless the task succeeded there. */
function lacking(line: Parent[], task: number): Parent | undefined {
  const latest = line.find(({ tasks }) => tasks?.of(task) !== 'absent');
  return latest?.tasks && latest.tasks.of(task) !== 'SUCCEEDED' ? latest : undefined;
}

/**
 * Nothing starts before what it depends on, and nothing is cancelled for a dependency that could still be met.
 * A retry has only tasks whose latest run ended without success.
 */
export class DependencyCheck extends Check {
  /** The ended jobs that did not succeed, and ended retries. Any later job may name them. */
  private readonly ended = new Map<string, Parent>();
  /** By the original, oldest first. */
  private readonly retries = new Map<string, string[]>();
  /** Jobs whose conditions on whole parents are known to be met. */
  private readonly met = new WeakSet<AuditedJob>();

  constructor(
    report: (message: string) => void,
    private readonly tasks: TaskCheck,
  ) {
    super(report);
  }

  /** It must see an event before the `TaskCheck` does. */
  see({ type, data }: LedgerEvent): void {
    if (type === 'job.submitted') return this.checkRetry(data);
    const job = 'job' in data && data.job !== undefined ? this.tasks.jobs.get(data.job) : undefined;
    if (!job) return;
    if (type === 'attempt.placed') {
      const wait = this.waitOf(job, data.task);
      if (wait) this.report(`task ${data.task} of job ${data.job} is placed before ${wait}`);
    } else if (type === 'job.cancelling' || type === 'task.cancelling') this.checkCause(job, data);
    else if (type === 'job.ended' && (data.state !== 'SUCCEEDED' || job.spec.retryOf))
      this.ended.set(data.job, { ...this.parent(data.job), isLive: false });
  }

  /** What has yet to happen before the task may start, if anything. */
  waitOf(job: AuditedJob, task: number): string | undefined {
    const { dependencies } = job.spec;
    if (!dependencies) return undefined;
    const wait = this.met.has(job) ? undefined : this.waitOfWhole(job);
    if (wait) return wait;
    this.met.add(job);
    for (const line of linesOf(dependencies.afterEach?.map((id) => this.parent(id)) ?? [])) {
      const parent = lacking(line, task);
      if (parent) return `task ${task} of ${parent.id} has succeeded`;
    }
    return undefined;
  }

  private waitOfWhole({ spec: { dependencies } }: AuditedJob): string | undefined {
    for (const [condition, id] of edgesOf(dependencies)) {
      const { isLive, tasks } = this.parent(id);
      if (isLive && condition !== 'afterEach') return `${id} has ended`;
      if (condition === 'afterFailed' && !tasks?.count('FAILED')) return `${id} has failed`;
    }
    for (const line of linesOf(dependencies?.after?.map((id) => this.parent(id)) ?? []))
      for (const { id, tasks } of line)
        for (const task of tasks?.in('FAILED', 'CANCELLED') ?? [])
          if (lacking(line, task)) return `${id} has succeeded`;
    return undefined;
  }

  private checkCause(job: AuditedJob, data: EventData<'job.cancelling'> & { tasks?: string }): void {
    if (data.reason !== 'dependency') return;
    const { job: id = '', condition = 'afterAny' } = data.dependency ?? {};
    const parent = this.parent(id);
    const isRuledOut = {
      after: () => hasUnsuccessful(parent),
      afterAny: () => false,
      afterFailed: () => !parent.isLive && !parent.tasks?.count('FAILED'),
      afterEach: () => [...tasksIn(job, data.tasks)].every((task) => endedUnsuccessfully(parent, task)),
    }[condition];
    if (!job.spec.dependencies?.[condition]?.includes(id) || !isRuledOut())
      this.report(`job ${data.job} is cancelled for ${id}, which does not rule it out`);
  }

  private checkRetry({ job, spec }: EventData<'job.submitted'>): void {
    if (!spec.retryOf) return;
    const { original } = spec.retryOf;
    const earlier = this.retries.get(original) ?? [];
    const line = [original, ...earlier].reverse().map((id) => this.parent(id));
    this.retries.set(original, [...earlier, job]);
    for (const task of new TaskStates(spec).in('waiting'))
      if (!endedUnsuccessfully(lacking(line, task), task))
        return this.report(
          `job ${job} retries task ${task} of ${original}, which has succeeded or not ended`,
        );
  }

  private parent(id: string): Parent {
    const live = this.tasks.jobs.get(id);
    if (!live)
      return this.ended.get(id) ?? { id, isLive: false, position: 0, original: id, tasks: undefined };
    const original = live.spec.retryOf?.original ?? id;
    return { id, isLive: true, position: live.position, original, tasks: statesOf(live) };
  }
}

function* tasksIn(job: AuditedJob, tasks: string | undefined): Generator<number> {
  if (tasks === undefined) return yield* statesOf(job).in('waiting');
  for (const [start, end] of parseIndexes(tasks)) for (let task = start; task < end; task++) yield task;
}
