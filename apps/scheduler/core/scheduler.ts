import {
  BerthError,
  isRetryable,
  type Checked,
  type Input,
  type LineReport,
  type NodeView,
  type WaitExplanation,
} from '#contracts';
import { restoreCluster } from '#domain/cluster';
import { type Plan, Planner, type Question } from '#domain/scheduling';
import { Alarm, Backoff, type LedgerProgress, sleep } from '#runtime';
import { Answers } from './answers.js';
import { DeviceSearches } from './device-searches.js';
import { LineAnswers } from './line-answers.js';
import type { SchedulerPorts } from './ports.js';
import { TimeShare } from './time-share.js';

/** Two schedulers make the same proposals. The one that loses waits, for a time that the other cannot match. */
const BACKOFF = { delayMs: 2, maxDelayMs: 250, jitter: true };
/** The wall clock may jump, so a long wait for a time is taken in parts. */
const LONGEST_SLEEP_MS = 60_000;

/**
 * Follows the ledger and proposes placements, one batch at a time.
 *
 * With several batches in flight the planner would have to tell which of its proposals the events that
 * arrive stand for, and guess after a call that timed out. Here it plans, proposes, waits until the ledger
 * shows the outcome, and plans again from the ledger alone. What arrives meanwhile makes the next batch
 * larger, so a lone job waits for nothing and a backlog goes a thousand at a time.
 */
export class Scheduler {
  readonly totals = { plans: 0, accepted: 0 };
  /** By the code that gcs gave. */
  readonly refusals = new Map<string, number>();
  readonly searches: DeviceSearches;
  private readonly planner: Planner;
  private readonly alarm: Alarm;
  private readonly answers: Answers;
  private readonly share: TimeShare;
  private readonly lines: LineAnswers;
  private readonly afterRefusal: Backoff;
  private readonly afterError: Backoff;
  private progress: LedgerProgress | undefined;
  private stopped = false;

  constructor(private readonly ports: SchedulerPorts) {
    this.alarm = new Alarm(ports.host.clock);
    this.answers = new Answers(ports.host.clock);
    this.afterRefusal = new Backoff(ports.host, BACKOFF);
    this.afterError = new Backoff(ports.host, {
      ...BACKOFF,
      warning: 'cannot propose placements; trying again',
    });
    this.searches = new DeviceSearches(ports, (key) => {
      this.planner.retry(key);
      this.wake();
    });
    this.planner = new Planner(this.searches, { holdAfterMs: ports.settings.holdAfterMs });
    this.share = new TimeShare(ports.host.clock);
    this.lines = new LineAnswers(this.planner, this.answers, this.share, ports.host.clock);
  }

  get ready(): boolean {
    const { contact, cursor } = this.progress ?? {};
    return !!contact && !!cursor && cursor.position >= contact.position;
  }

  start(): void {
    this.progress = this.ports.follow({
      reset: (chunks) => {
        this.planner.reset(restoreCluster(chunks), this.ports.host.clock.now());
        this.lines.forget();
        this.wake();
      },
      apply: (events) => {
        this.planner.apply(events);
        this.wake();
      },
    });
    void this.run(this.progress);
  }

  stop(): void {
    this.stopped = true;
    this.searches.stop();
    this.wake();
  }

  view(view: NodeView): void {
    if (this.planner.view(view)) this.wake();
  }

  async explain({ position, ...work }: Input<'scheduler.explain'>): Promise<WaitExplanation> {
    await this.reach(position);
    return this.answers.inTurn(() => this.explainWithinShare(work));
  }

  async line({ position, ...question }: Checked<'scheduler.line'>): Promise<LineReport> {
    await this.reach(position);
    return this.lines.answer(question);
  }

  async waitReasons(jobs: string[], position: number): Promise<Record<string, string>> {
    await this.reach(position);
    const { answers, planner, ports } = this;
    const { result } = await answers.inTurn(() =>
      answers.finish(planner.waitReasons(jobs, ports.host.clock.now())),
    );
    return result;
  }

  private async explainWithinShare(work: Question): Promise<WaitExplanation> {
    const isBusy = this.share.used > 1;
    const brief = work.brief || isBusy;
    const { result: answer, spentMs } = await this.answers.finish(
      this.planner.explain({ ...work, brief }, this.ports.host.clock.now()),
    );
    this.share.charge(brief ? 0 : spentMs);
    const isLeftOut = isBusy && !work.brief && answer.prospect === 'wait' && !answer.start;
    return isLeftOut ? { ...answer, start: { kind: 'unknown', because: 'busy' } } : answer;
  }

  private async reach(position: number): Promise<void> {
    if (!this.progress) throw new BerthError('unavailable', 'the scheduler is starting');
    await this.progress.reach(position);
  }

  private wake(): void {
    this.alarm.ringWithin(0);
  }

  private async run(progress: LedgerProgress): Promise<void> {
    const { clock } = this.ports.host;
    while (!this.stopped) {
      await progress.reach(progress.contact?.position ?? 0);
      if (this.stopped) return;
      const plan = this.planner.plan(clock.now());
      this.totals.plans++;
      const waitMs = Math.min(Math.ceil(plan.nextAtMs - clock.now()), LONGEST_SLEEP_MS);
      if (plan.proposals.length > 0) await this.propose(plan, progress);
      // The alarm would ring a wait of nothing at once, and never let events in.
      else await (waitMs > 0 ? this.alarm.sleep(waitMs) : sleep(clock, 0));
    }
  }

  /** A call that got no answer may still be decided. Proposing again is safe, since gcs rechecks everything. */
  private async propose(plan: Plan, progress: LedgerProgress): Promise<void> {
    const { gcs, host } = this.ports;
    const { proposals } = plan;
    try {
      const { result, position } = await gcs.call('placement.propose', { proposals });
      const refused = result.refused.map(({ index }) => index);
      const accepted = proposals.length - refused.length;
      this.totals.accepted += accepted;
      for (const { code } of result.refused) this.refusals.set(code, (this.refusals.get(code) ?? 0) + 1);
      await progress.reach(position);
      plan.settle(refused, host.clock.now());
      this.afterError.succeeded();
      if (accepted > refused.length) this.afterRefusal.succeeded();
      else await sleep(host.clock, this.afterRefusal.failed('most of a batch was refused'));
    } catch (err) {
      plan.settle(isRetryable(err) ? [] : [...proposals.keys()], host.clock.now());
      await sleep(host.clock, this.afterError.failed(err));
    }
  }
}
