/**
 * Replays a history in virtual time, through the planner and the decisions that run a real cluster.
 *
 * An agenda holds what the world does: nodes come and go, people submit and change work, and processes end. The clock
 * jumps to the next thing on it, or to when the planner or a deadline is next due. Each thing is a decision on a
 * ledger in memory, whose events go to the planner and to those who stand in for workers and users, and are then
 * forgotten. Run times stay with the workers, so no policy can see one before its task has ended.
 */
import type { JobSpec, LedgerEvent } from '#contracts';
import { emptyCluster, enforceDeadlines } from '../cluster/index.js';
import { immediateSolver, Planner } from '../scheduling/index.js';
import { Administrator, checkScenario } from './administrator.js';
import { Agenda } from './agenda.js';
import { deadlinesIn } from './deadlines.js';
import { Fleet, nodesOf } from './fleet.js';
import { Groups } from './groups.js';
import {
  checkTaskCount,
  countTasks,
  pastTaskOf,
  taskIndexesOf,
  type History,
  type PastChange,
  type PastJob,
} from './history.js';
import { Jobs } from './jobs.js';
import { MemoryLedger } from './memory-ledger.js';
import type { Outcome, Progress, Replay, TaskOutcome } from './outcome.js';
import { arrivalsOf, conclude, isPastJob, openingOf, outcomeOfGroup, type PastWork } from './outcomes.js';
import type { Scenario } from './scenario.js';
import { stuckReasons } from './stuck.js';
import { JobTracker } from './tracker.js';
import { Workers } from './workers.js';

const STEPS_BETWEEN_PAUSES = 1000;
/** With nothing running and nothing to come, work that the planner has left waiting for this long never starts. */
const PATIENCE_MS = 7 * 24 * 3_600_000;
/** In one instant, with no event between them. Each looks at a bounded number of nodes, so a long queue takes many. */
const MAX_IDLE_PLANS = 100_000;
/** Of one search for devices: about a second. */
const SEARCH_STEPS = 1_000_000;

const isAboutWork = ({ fact }: PastChange): boolean => /^(job|task|group|node)\./.test(fact.type);

class Replayer extends MemoryLedger {
  private readonly agenda = new Agenda();
  private readonly planner: Planner;
  private readonly fleet: Fleet;
  private readonly groups: Groups;
  private readonly jobs: Jobs;
  private readonly workers: Workers;
  private readonly administrator: Administrator;
  private readonly arrivals: PastWork[];
  private readonly preemptible: ReadonlySet<string>;
  private readonly fromMs: number;
  private readonly outcomes: TaskOutcome[] = [];
  private unread: LedgerEvent[] = [];
  private arrivedJobs = 0;
  private steps = 0;
  private planAtMs = Infinity;
  private lastEventMs: number;

  constructor(
    private readonly history: History,
    scenario: Scenario,
  ) {
    super('whatif');
    const { agenda } = this;
    this.arrivals = arrivalsOf(history);
    this.preemptible = new Set(scenario.preemptible);
    this.nowMs = this.lastEventMs = this.fromMs = openingOf(history, this.arrivals);
    this.planner = new Planner(immediateSolver(SEARCH_STEPS), {
      policy: scenario.policy,
      paced: false,
      queuesAhead: false,
    });
    this.planner.reset(emptyCluster(), this.nowMs);
    this.fleet = new Fleet(this, agenda, nodesOf(history, scenario), this.fromMs);
    this.groups = new Groups(this, agenda, history.jobs);
    this.jobs = new Jobs(this, this.groups, history.jobs);
    this.workers = new Workers(this, agenda, (job, task) => this.jobs.pastOf(job, task));
    this.administrator = new Administrator(this, scenario);
  }

  *run(): Replay {
    const { agenda, fromMs, history } = this;
    const { changes = [] } = history;
    this.administrator.begin(
      agenda,
      changes.filter((change) => !isAboutWork(change)),
    );
    yield* this.carryIn(this.arrivals.filter(({ submitMs }) => submitMs < fromMs));
    // What was carried in has been accepted already, whatever its project has come to refuse since.
    this.administrator.applyProjects();
    const rest = this.arrivals.filter(({ submitMs }) => submitMs >= fromMs);
    agenda.each(
      rest,
      ({ submitMs }) => submitMs,
      'arrival',
      (work) => this.arrive(work),
    );
    agenda.each(
      changes.filter(isAboutWork),
      ({ atMs }) => Math.max(atMs, fromMs),
      'change',
      (change) => this.change(change),
    );
    do yield* this.passInstant();
    while (this.advance());
    const why = stuckReasons(this.cluster, this.planner, this.nowMs);
    for (const job of this.cluster.jobs.values()) this.jobs.live.get(job.id)?.close(why(job));
    for (const group of this.cluster.groups.values()) {
      const { outcome } = this.groups.live.get(group.name) ?? {};
      if (outcome && outcome.lastStartMs === undefined) outcome.unfinished = why(group);
    }
    return conclude(
      fromMs,
      this.outcomes.sort((a, b) => a.submitMs - b.submitMs),
      this.fleet.capacity,
    );
  }

  protected append(event: LedgerEvent): void {
    this.unread.push(event);
    this.lastEventMs = this.nowMs;
    this.workers.see(event);
    this.jobs.see(event);
    this.groups.see(event);
    this.fleet.see(event);
    for (const atMs of deadlinesIn(event) ?? [])
      if (atMs !== undefined && atMs > this.nowMs) this.agenda.at(atMs, 'end', () => undefined);
  }

  /** What ran when the period opened is placed before anything that waited. A throttle keeps an array's others back. */
  private *carryIn(earlier: readonly PastWork[]): Generator<Progress, void> {
    const ran = ({ startMs = Infinity }: { startMs?: number }): boolean => startMs < this.fromMs;
    const running = new Set<PastWork>();
    const throttled: PastJob[] = [];
    yield* this.passInstant();
    for (const work of earlier) {
      const tasks = isPastJob(work)
        ? [...taskIndexesOf(work)].map((index) => pastTaskOf(work, index))
        : [work];
      const maxRunning = tasks.filter(ran).length;
      if (maxRunning === 0) continue;
      const isPartly = isPastJob(work) && maxRunning < tasks.length;
      if (isPartly) throttled.push(work);
      running.add(work);
      this.arrive(work, isPartly ? { maxRunning } : undefined);
    }
    yield* this.passInstant();
    for (const { id: job, project, spec } of throttled)
      this.jobs.change(job, {
        type: 'job.updated',
        data: { job, project, maxRunning: spec.maxRunning ?? 0 },
      });
    for (const work of earlier) if (!running.has(work)) this.arrive(work);
  }

  /** Work that is carried in keeps its age. */
  private arrive(work: PastWork, changes?: Partial<JobSpec>): void {
    const { nowMs, actor } = this;
    [this.nowMs, this.actor] = [work.submitMs, work.owner];
    if (isPastJob(work)) {
      const tracker = new JobTracker(work, this.fromMs);
      for (const outcome of tracker.outcomes.values()) this.outcomes.push(outcome);
      const { atMostOnce, group } = work.spec;
      const optsIn = this.preemptible.has(work.project) && !atMostOnce && group === undefined;
      this.jobs.submit(tracker, optsIn ? { ...changes, preemptible: true } : changes);
      this.arrivedJobs++;
    } else {
      const outcome = outcomeOfGroup(work, this.fromMs);
      this.outcomes.push(outcome);
      this.groups.create(work, outcome);
    }
    [this.nowMs, this.lastEventMs, this.actor] = [nowMs, nowMs, actor];
  }

  private change({ fact }: PastChange): void {
    const { type, data } = fact;
    if (type === 'group.removed') this.groups.remove(data.group);
    else if ('job' in data && data.job !== undefined) this.jobs.change(data.job, fact);
    else if ('node' in data && this.cluster.nodes.has(data.node)) this.record(fact);
  }

  /** Does all that is due now, and plans until nothing more comes of it. */
  private *passInstant(): Generator<Progress, void> {
    for (let idlePlans = 0; idlePlans < MAX_IDLE_PLANS;) {
      const { position } = this.cluster;
      do {
        while (this.agenda.runNext(this.nowMs)) if (this.isPauseDue()) yield this.progress();
        this.decide((context) => enforceDeadlines(context, 0));
      } while (this.agenda.nextAtMs <= this.nowMs);
      const hasProposed = this.plan();
      if (this.isPauseDue()) yield this.progress();
      if (!hasProposed && this.planAtMs > this.nowMs) return;
      idlePlans = position === this.cluster.position ? idlePlans + 1 : 0;
    }
    throw new Error(`the planner does not come to rest at ${new Date(this.nowMs).toISOString()}`);
  }

  private plan(): boolean {
    this.tellPlanner();
    const plan = this.planner.plan(this.nowMs);
    this.planAtMs = plan.nextAtMs;
    if (plan.proposals.length === 0) return false;
    const refused = this.proposeAll(plan.proposals).map(({ index }) => index);
    this.tellPlanner();
    plan.settle(refused, this.nowMs);
    return true;
  }

  private tellPlanner(): void {
    if (this.unread.length === 0) return;
    this.planner.apply(this.unread);
    this.unread = [];
  }

  /** Moves the clock to whatever is next. Gives whether anything is. */
  private advance(): boolean {
    const { agenda, planAtMs, cluster } = this;
    const isAllDone = cluster.jobs.size + cluster.groups.size === 0;
    if (agenda.nextAtMs === Infinity && (isAllDone || planAtMs > this.lastEventMs + PATIENCE_MS))
      return false;
    this.nowMs = Math.ceil(Math.min(agenda.nextAtMs, planAtMs));
    return true;
  }

  private isPauseDue(): boolean {
    return ++this.steps % STEPS_BETWEEN_PAUSES === 0;
  }

  private progress(): Progress {
    return { jobs: this.arrivedJobs, totalJobs: this.history.jobs.length, nowMs: this.nowMs };
  }
}

/** Nothing of the history is changed, so it can be replayed again. */
export function* replay(history: History, scenario: Scenario = {}): Replay {
  checkTaskCount(history.jobs.reduce((sum, job) => sum + countTasks(job), 0));
  checkScenario(history, scenario);
  return yield* new Replayer(history, scenario).run();
}

/** For callers that show no progress. */
export function outcomeOf(steps: Replay): Outcome {
  for (;;) {
    const step = steps.next();
    if (step.done) return step.value;
  }
}
