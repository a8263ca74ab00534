/**
 * Answers `line`, however many ask and however often.
 *
 * Each row is a `why`, so on a large cluster one answer would take seconds. The order and the rows are therefore shared
 * by all askers, and each question renews the oldest of its rows, for as long as the share of time lasts. On a small
 * cluster that is all of them. Half of the share is left to `why` itself.
 */
import type { LineReport, LineRow, WaitExplanation } from '#contracts';
import type { LineOrder, LineQuestion, Planner, Sliced } from '#domain/scheduling';
import type { Clock } from '#runtime';
import type { Answers } from './answers.js';
import type { TimeShare } from './time-share.js';

const PART_OF_SHARE = 0.5;
/** gcs waits three times as long. */
const RENEW_FOR_MS = 500;
/** An order that took longer is kept for this many times its cost, which leaves most of the share to the rows. */
const CHEAP_ORDER_MS = 40;
const KEPT_FOR_COSTS = 40;
/** Once the share is spent, those who ask the same within this time get the same answer. */
const REPEATED_FOR_MS = 1000;
/** Nothing older is told. */
const MAX_AGE_MS = 60_000;

type Outlook = Pick<LineRow, 'place' | 'atLeast' | 'start' | 'summary'>;

const BUSY: Outlook = { start: { kind: 'unknown', because: 'busy' } };

const keyOf = ({ job, group }: LineRow): string => job ?? `group ${group}`;

export class LineAnswers {
  private ordered: { order: LineOrder; atMs: number; spentMs: number } | undefined;
  private readonly explained = new Map<string, { answer: WaitExplanation; atMs: number }>();
  private given = { sinceMs: 0, reports: new Map<string, Promise<LineReport>>() };

  constructor(
    private readonly planner: Planner,
    private readonly answers: Answers,
    private readonly share: TimeShare,
    private readonly clock: Clock,
  ) {}

  answer(question: LineQuestion): Promise<LineReport> {
    const atMs = this.clock.elapsedMs();
    if (atMs > this.given.sinceMs + REPEATED_FOR_MS) this.given = { sinceMs: atMs, reports: new Map() };
    const key = [question.limit, ...(question.projects ?? ['*'])].join(' ');
    const report = (this.isBusy && this.given.reports.get(key)) || this.renew(question);
    this.given.reports.set(key, report);
    return report;
  }

  /** For when the planner's state is replaced. */
  forget(): void {
    this.ordered = undefined;
    this.explained.clear();
    this.given.reports.clear();
  }

  private async renew(question: LineQuestion): Promise<LineReport> {
    const { planner, answers, clock, explained } = this;
    const askedAtMs = clock.elapsedMs();
    const order = await answers.inTurn(() => this.orderFor(askedAtMs));
    const report = await answers.inTurn(() => this.spend(planner.viewLine(order, question, clock.now())));
    for (const [key, { atMs }] of explained) if (atMs < askedAtMs - MAX_AGE_MS) explained.delete(key);
    const timeOf = (row: LineRow): number => explained.get(keyOf(row))?.atMs ?? askedAtMs - MAX_AGE_MS;
    const named = report.rows.filter(({ project }) => project !== undefined);
    for (const row of named.sort((a, b) => timeOf(a) - timeOf(b))) {
      if (this.isBusy || clock.elapsedMs() > askedAtMs + RENEW_FOR_MS) break;
      // A turn for each, so that no `why` waits for a whole line.
      await answers.inTurn(async () => {
        if (!this.isBusy && timeOf(row) <= askedAtMs) await this.explain(row, order);
      });
    }
    return { ...report, rows: report.rows.flatMap((row) => this.withOutlook(row)) };
  }

  private get isBusy(): boolean {
    return this.share.used > PART_OF_SHARE;
  }

  private async orderFor(askedAtMs: number): Promise<LineOrder> {
    const { clock, ordered } = this;
    const atMs = clock.elapsedMs();
    if (ordered) {
      const costlyMs = ordered.spentMs > CHEAP_ORDER_MS ? KEPT_FOR_COSTS * ordered.spentMs : 0;
      const keptMs = Math.min(this.isBusy ? Infinity : costlyMs, MAX_AGE_MS);
      if (ordered.atMs + keptMs > askedAtMs) return ordered.order;
    }
    const { result: order, spentMs } = await this.answers.finish(this.planner.lineOrder(clock.now()));
    this.share.charge(spentMs);
    this.ordered = { order, atMs, spentMs };
    return order;
  }

  private async explain(row: LineRow, { sorted }: LineOrder): Promise<void> {
    const { job, group = '', project = '' } = row;
    const atMs = this.clock.elapsedMs();
    // Whoever is shown the row sees its project, and may see no other.
    const question = {
      kind: job ? 'job' : 'group',
      name: job ?? group,
      projects: [project],
      sorted,
    } as const;
    const answer = await this.spend(this.planner.explain(question, this.clock.now()));
    this.explained.set(keyOf(row), { answer, atMs });
  }

  private withOutlook(row: LineRow): LineRow | [] {
    if (row.project === undefined) return row;
    const known = this.explained.get(keyOf(row));
    if (!known) return { ...row, ...BUSY };
    const { prospect, line, start, summary } = known.answer;
    return prospect === 'never' ? [] : { ...row, place: line?.place, atLeast: line?.atLeast, start, summary };
  }

  private async spend<Result>(work: Sliced<Result>): Promise<Result> {
    const { result, spentMs } = await this.answers.finish(work);
    this.share.charge(spentMs);
    return result;
  }
}
