/**
 * Runs failed and cancelled tasks again, and what was cancelled downstream of them.
 *
 * A task has one final outcome, so a retry is a new job in the line of the old one. Only an index whose latest run
 * in the line failed or was cancelled runs again, so asking twice repeats nothing. The lines are visited once, with
 * parents first. Each is given its planned retry as a member at once, and so its dependents see what their parents
 * will be: whether a retry reaches them, whether another parent still rules them out, and whom to wait for. Nothing
 * is submitted until all is checked.
 */
import {
  BerthError,
  formatDuration,
  formatIndexes,
  isIndexed,
  tasksOf,
  type Checked,
  type JobSpec,
  type Result,
} from '#contracts';
import { claimKey, existing, type Cluster } from '../cluster.js';
import { type Context, type Decision, reject, unknownJob } from '../decision.js';
import { Definitions } from '../definitions.js';
import { unixAccountOf } from '../tokens.js';
import { tasksNamed, withResources } from './change.js';
import { IndexRanges } from './index-ranges.js';
import { linesOf, unionOf, type KnownJob, type Line } from './line.js';
import { RetryParents } from './retry-parents.js';
import { labelOf, tellLeft, tellNothingToRetry, tellObstacle } from './retry-wording.js';
import { Submission } from './submit.js';

type Request = Checked<'job.retry'>;

/** What was read before the deciding turn. No retry may have been submitted since. */
export interface RetryFindings {
  /** Whole lines: of the jobs that are named, of those that were cancelled downstream, and of the parents of both. */
  jobs: ReadonlyMap<string, KnownJob>;
  /** From `unsuccessfulOf`, before the downstream jobs were looked for. A later failure is left to a later retry. */
  unsuccessful: ReadonlyMap<string, IndexRanges>;
  /** By job, if the caller has no stored file that it needs. */
  missing: ReadonlyMap<string, BerthError>;
  /** By job, whether its standard input held data. Absent if neither data nor an end came. */
  hadInput: ReadonlyMap<string, boolean>;
  isAdministrator: boolean;
  /** The caller may not submit. It may only repeat what was submitted under its own name and Unix account. */
  onlyOwn?: boolean;
}

interface PlannedRetry {
  line: Line;
  isNamed: boolean;
  submit: Decision<string>;
}

const SHOWN_NOTICES = 20;
const SHOWN_RANGES = 10;

/** For each of the named jobs that is known, those of its indexes whose latest run failed or was cancelled. */
export function unsuccessfulOf(
  cluster: Cluster,
  jobs: RetryFindings['jobs'],
  ids: readonly string[],
): RetryFindings['unsuccessful'] {
  const lines = linesOf(cluster, jobs.values());
  const known = ids.flatMap((id) => jobs.get(id) ?? []);
  return new Map(known.map(({ id, tasks }) => [id, existing(lines, id).unsuccessful.intersect(tasks.all)]));
}

/** A job that a person or its own failures stopped stays stopped, whatever became of its parents before. */
function ruledOutOf({ cancellation, tasks }: KnownJob): IndexRanges | undefined {
  return cancellation?.partial || cancellation?.reason === 'dependency' ? tasks.ruledOut : undefined;
}

class RetryPlan {
  readonly retries: PlannedRetry[] = [];
  readonly notices: string[] = [];
  /** A named job has tasks that its parents rule out. */
  isObstructed = false;

  private readonly lines: Map<string, Line>;
  private readonly asked = new Map<Line, IndexRanges>();
  /** Whose jobs the caller chose to run. Anyone else's could be any code at all, which would run as the caller's. */
  private readonly owners: Set<string>;
  private readonly definitions: Definitions;
  private readonly submission: Submission;

  constructor(
    private readonly context: Context,
    private readonly request: Request,
    private readonly findings: RetryFindings,
  ) {
    this.lines = linesOf(context.cluster, findings.jobs.values());
    this.owners = new Set([context.actor]);
    this.definitions = new Definitions(context);
    this.submission = new Submission(context, findings.jobs, this.definitions);
    for (const id of new Set(request.job)) this.ask(id);
    for (const line of new Set(this.lines.values())) this.visit(line);
  }

  private ask(id: string): void {
    const { request, findings } = this;
    const job = findings.jobs.get(id) ?? unknownJob(id);
    const line = existing(this.lines, id);
    const among = request.tasks ? tasksNamed(job, request.tasks) : job.tasks.all;
    if (job.spec.gang && among.size < job.spec.tasks)
      reject('invalid', `tasks: ${id} is a gang, whose tasks run together; retry the whole job`);
    const tasks = existing(findings.unsuccessful, id).intersect(among);
    if (tasks.size === 0) return void this.notices.push(tellNothingToRetry(job, line, among));
    this.owners.add(line.original.owner);
    this.asked.set(line, unionOf([tasks, this.asked.get(line) ?? tasks]));
  }

  private visit(line: Line): void {
    const asked = this.asked.get(line);
    const ruledOut = this.request.downstream ? line.latestAmong(ruledOutOf) : new IndexRanges();
    if (!asked && ruledOut.size === 0) return;
    const parents = new RetryParents(line, this.lines);
    const wanted = unionOf([parents.reached(ruledOut), asked ?? new IndexRanges()]);
    if (wanted.size === 0) return;
    const { runnable, obstacle } = parents.sift(wanted);
    if (obstacle) {
      this.notices.push(tellLeft(line, wanted.without(runnable), tellObstacle(obstacle, this.lines)));
      if (asked) this.isObstructed = true;
    }
    if (runnable.size === 0) return;
    const refusal =
      this.ownershipRefusalOf(line, runnable) ??
      this.refusalOf(line) ??
      (asked && this.request.claims ? undefined : this.accessRefusalOf(line.newest));
    if (!refusal) return this.plan(line, runnable, parents);
    if (asked) reject(refusal.code, `${labelOf(line.newest)} cannot run again: ${refusal.message}`);
    this.notices.push(tellLeft(line, runnable, refusal.message));
  }

  private isOwn({ owner, unixAccount }: KnownJob): boolean {
    return owner === this.context.actor && unixAccount === unixAccountOf(this.context);
  }

  /**
   * The newest job gives the retry its resources, which choose the node. And each task has its own parameters, which may
   * be its command, so it is not enough that the caller has run other tasks of the line.
   */
  private ownershipRefusalOf({ newest, members }: Line, tasks: IndexRanges): BerthError | undefined {
    if (!this.findings.onlyOwn) return undefined;
    const own = unionOf(members.flatMap(({ job, all }) => (job && this.isOwn(job) ? all : [])));
    const foreign = tasks.without(own);
    const other = this.isOwn(newest) ? members.findLast(({ all }) => all.overlaps(foreign))?.job : newest;
    if (!other) return undefined;
    const { id, owner, unixAccount } = other;
    const account = unixAccount === undefined ? 'without a Unix account' : `with the account ${unixAccount}`;
    return new BerthError(
      'forbidden',
      `${owner} submitted ${id}${owner === this.context.actor ? ` ${account}` : ''}, and a dashboard's session ` +
        `retries only what stays under its owner and account; "berth retry ${id}" runs it under yours`,
    );
  }

  private refusalOf(line: Line): BerthError | undefined {
    const { original, newest } = line;
    if (!this.owners.has(original.owner))
      return new BerthError(
        'forbidden',
        `it belongs to ${original.owner}, and is retried only by its own id`,
      );
    // A name can have been someone else's, so it alone does not show that a job is the caller's.
    const account = unixAccountOf(this.context);
    if (account !== undefined && !this.isOwn(original) && !this.asked.has(line))
      return new BerthError(
        'forbidden',
        `${original.owner} submitted it without your account ${account}, so it is retried only by its own id`,
      );
    const { group: name } = newest.spec;
    if (name !== undefined && (this.context.cluster.groups.get(name)?.position ?? Infinity) > newest.position)
      return new BerthError('unknown-group', `the group ${name} that it ran in was removed`);
    if (this.findings.hadInput.get(newest.id) && this.request.stdin)
      return new BerthError(
        'input-dropped',
        'it was given data on standard input, which is not kept; submit it anew, or add --no-stdin to run it without',
      );
    return this.findings.missing.get(newest.id);
  }

  /** Anyone in a project may use a claim that an administrator applied there. */
  private accessRefusalOf({ project, spec }: KnownJob): BerthError | undefined {
    const { claims } = this.context.cluster;
    const privileged = spec.demand.claims?.find(
      ({ name, devices }) =>
        devices.requests?.some(({ exactly }) => exactly?.adminAccess) &&
        JSON.stringify(claims.get(claimKey(project, name))) !== JSON.stringify(devices),
    );
    if (!privileged || this.findings.isAdministrator) return undefined;
    return new BerthError(
      'forbidden',
      `its claim ${privileged.name} has adminAccess, which needs an administrator`,
    );
  }

  private plan(line: Line, tasks: IndexRanges, parents: RetryParents): void {
    const { original, newest } = line;
    const { attached, stdin, pty, ...detached } = newest.spec;
    const isNamed = this.asked.has(line);
    const spec: JobSpec = {
      ...this.withinTerms(newest, isNamed ? this.changed(newest.project, detached) : detached),
      ...tasksOf([...tasks.ranges()]),
      dependencies: parents.dependenciesFor(tasks),
      retryOf: { job: newest.id, original: original.id, originalTasks: original.spec.tasks },
    };
    if (stdin === true && this.request.stdin && !this.findings.hadInput.has(newest.id))
      this.notices.push(
        `nothing had come on the standard input of ${labelOf(newest)}, and its retry's is empty`,
      );
    if (pty) this.notices.push(`${labelOf(newest)} ran on a terminal, and its retry has none`);
    // Nobody has asked for this one, so a hold on it still stands.
    const hold = !isNamed && newest.held;
    if (hold) this.notices.push(`${labelOf(newest)} was held, and so is its retry`);
    const submit = this.submission.check(newest.project, { spec, hold }, line.plan(tasks));
    this.retries.push({ line, isNamed, submit });
  }

  private changed(project: string, spec: JobSpec): JobSpec {
    const { priority = spec.priority, timeout = spec.timeoutMs } = this.request;
    const { tree } = this.definitions;
    if (this.request.priority !== undefined) tree.checkPriority(project, priority);
    if (this.request.timeout !== undefined) tree.checkTimeout(project, timeout || Infinity);
    const resized = withResources(this.definitions, project, spec, this.request);
    return { ...resized, priority, timeoutMs: timeout || undefined };
  }

  /** The project may allow less than it did, and nobody can ask for less on behalf of a job downstream. */
  private withinTerms(job: KnownJob, spec: JobSpec): JobSpec {
    const { maxPriority = Infinity, maxTimeoutMs = Infinity } = this.definitions.tree.termsOf(job.project);
    const cut = { ...spec };
    const tell = (what: string): number =>
      this.notices.push(
        `the retry of ${labelOf(job)} has ${what}, the most that project ${job.project} allows`,
      );
    if (spec.priority > maxPriority) {
      cut.priority = maxPriority;
      tell(`the priority ${maxPriority}`);
    }
    if ((spec.timeoutMs ?? Infinity) > maxTimeoutMs) {
      cut.timeoutMs = maxTimeoutMs;
      tell(`a timeout of ${formatDuration(maxTimeoutMs)}`);
    }
    return cut;
  }
}

function shown(notices: readonly string[]): string[] {
  const more = notices.length - SHOWN_NOTICES;
  return more > 0 ? [...notices.slice(0, SHOWN_NOTICES), `and ${more} more`] : [...notices];
}

export function* retryJobs(
  context: Context,
  request: Request,
  findings: RetryFindings,
): Decision<Result<'job.retry'>> {
  const plan = new RetryPlan(context, request, findings);
  const notices = shown(plan.notices);
  if (plan.retries.length === 0)
    reject(plan.isObstructed ? 'unmet-dependency' : 'nothing-to-retry', notices.join('\n'));
  const result: Result<'job.retry'> = { retries: [], downstream: [], notices };
  for (const { line, isNamed, submit } of plan.retries) {
    const job = yield* submit;
    const { newest, planned } = line;
    const indexes = isIndexed(newest.spec) ? formatIndexes(planned.ranges(), SHOWN_RANGES) : undefined;
    if (isNamed) result.retries.push({ job, retryOf: newest.id, tasks: planned.size, indexes });
    else result.downstream.push(job);
  }
  return result;
}
