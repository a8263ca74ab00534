import {
  answerOf,
  type DeviceAnswer,
  type DeviceQuestion,
  type DeviceSolver,
  type Parting,
  quickAnswer,
} from '#domain/placement';
import { Hunt, questionKey } from './hunt.js';
import type { SchedulerPorts } from './ports.js';

const DEFAULT_TIMEOUT_MS = 10_000;
const MAX_SEARCHES = 4;
const MAX_SEARCHES_A_JOB = 2;
/** A job's budget across nodes, in timeouts. */
const BUDGET_TIMEOUTS = 4;
/** Quick searches that may run out of steps in one try, before other work gets a turn. */
const MAX_EXHAUSTED = 8;
const FIRST_RETRY_MS = 1000;
const LONGEST_RETRY_MS = 300_000;

const SEARCHING = { cause: 'searching' } as const;
const TIMED_OUT = { cause: 'timed-out' } as const;

const outcomeOf = (answer: DeviceAnswer): string => (Array.isArray(answer) ? 'allocated' : answer.cause);

/** Answers quick device questions on the spot, and has the others searched while the planner goes on. */
export class DeviceSearches implements DeviceSolver {
  running = 0;
  private readonly hunts = new Map<string, Hunt>();
  /** Lanes that would start a search if fewer were running. */
  private readonly queued = new Set<string>();
  private readonly timeoutMs: number;
  /** Spent on quick searches in the present try. */
  private quickMs: number | undefined;

  constructor(
    private readonly ports: Pick<SchedulerPorts, 'host' | 'settings' | 'search' | 'durations'>,
    private readonly retry: (lane: string) => void,
  ) {
    this.timeoutMs = (ports.settings.filterTimeoutMs ?? DEFAULT_TIMEOUT_MS) || Infinity;
  }

  answer(question: DeviceQuestion): DeviceAnswer {
    let hunt = this.hunts.get(question.lane);
    let key = hunt && questionKey(question);
    const finding = hunt?.findings.get(key ?? '');
    if (finding === 'running') return SEARCHING;
    if (typeof finding === 'object') {
      if (hunt && !question.peek) hunt.timedOut ||= outcomeOf(finding) === 'timed-out';
      return finding;
    }
    if (!finding && (hunt?.exhausted ?? 0) < MAX_EXHAUSTED) {
      const answer = this.quickly(question);
      if (outcomeOf(answer) !== 'searching') return answer;
      this.hunts.set(question.lane, (hunt ??= new Hunt()));
      hunt.note((key ??= questionKey(question)), 'hard');
      hunt.exhausted++;
    }
    if (!hunt || !key) return SEARCHING;
    const isSpent = this.isSpent(hunt);
    if (!question.peek && (isSpent || !hunt.findings.has(key) || !this.start(hunt, key, question)))
      hunt.skipped = true;
    return isSpent ? TIMED_OUT : SEARCHING;
  }

  begin(lane: string): void {
    this.quickMs = undefined;
    const hunt = this.hunts.get(lane);
    if (hunt) hunt.exhausted = 0;
  }

  tried(lane: string, placed: boolean): void {
    const hunt = this.hunts.get(lane);
    if (!hunt) return this.quickMs === undefined ? undefined : this.ports.durations?.overall(this.quickMs);
    hunt.unreportedMs += this.quickMs ?? 0;
    if (hunt.exhausted > 0) hunt.spentMs += this.quickMs ?? 0;
    if (placed) {
      hunt.refill();
      hunt.retries = 0;
    } else if (hunt.exhausted >= MAX_EXHAUSTED && !this.isSpent(hunt)) {
      this.ports.host.clock.after(0, () => this.retry(lane));
    } else if (hunt.running.size === 0 && (hunt.timedOut || (hunt.skipped && this.isSpent(hunt)))) {
      if (!this.queued.has(lane)) this.backOff(lane, hunt);
    }
    if (placed || hunt.running.size === 0) this.report(hunt);
    hunt.skipped = hunt.timedOut = false;
  }

  closed(lane: string, parting: Parting): void {
    const hunt = this.hunts.get(lane);
    if (!hunt) return;
    this.hunts.delete(lane);
    this.queued.delete(lane);
    hunt.refill();
    for (const search of hunt.running.keys())
      search.stop(parting === 'placed' ? 'enough-nodes' : 'cancelled');
  }

  changed(nodes?: ReadonlySet<string>): void {
    for (const [lane, hunt] of this.hunts) {
      if (!nodes) this.closed(lane, 'cancelled');
      for (const [search, node] of hunt.running) if (nodes?.has(node)) search.stop('cancelled');
      hunt.refill();
      this.retry(lane);
    }
  }

  stop(): void {
    for (const lane of this.hunts.keys()) this.closed(lane, 'cancelled');
  }

  private isSpent(hunt: Hunt, pledgedMs = 0): boolean {
    return hunt.spentMs + pledgedMs >= BUDGET_TIMEOUTS * this.timeoutMs;
  }

  private quickly({ problem, peek }: DeviceQuestion): DeviceAnswer {
    const { host, durations } = this.ports;
    const startMs = host.clock.elapsedMs();
    let answer: DeviceAnswer;
    try {
      answer = quickAnswer(problem);
    } catch (err) {
      // One user's claim must not stop the scheduler for everyone.
      host.log.error({ err }, 'the device allocator failed');
      answer = { cause: 'device-error', reason: 'the device allocator failed' };
    }
    if (peek) return answer;
    const durationMs = host.clock.elapsedMs() - startMs;
    this.quickMs = (this.quickMs ?? 0) + durationMs;
    if (outcomeOf(answer) !== 'searching') durations?.node(durationMs, outcomeOf(answer));
    return answer;
  }

  private start(hunt: Hunt, key: string, { lane, node, problem }: DeviceQuestion): boolean {
    const isPledged = hunt.running.size > 0 && this.isSpent(hunt, hunt.running.size * this.timeoutMs);
    if (hunt.running.size >= MAX_SEARCHES_A_JOB || (isPledged && this.timeoutMs < Infinity)) return false;
    if (this.running >= MAX_SEARCHES) {
      this.queued.add(lane);
      return false;
    }
    const { host, durations } = this.ports;
    const startMs = host.clock.elapsedMs();
    const search = this.ports.search(problem);
    const cancelTimeout =
      this.timeoutMs < Infinity
        ? host.clock.after(this.timeoutMs, () => search.stop('timed-out'))
        : undefined;
    this.running++;
    hunt.running.set(search, node);
    hunt.note(key, 'running');
    void search.result.then((allocation) => {
      cancelTimeout?.();
      this.running--;
      hunt.running.delete(search);
      const durationMs = host.clock.elapsedMs() - startMs;
      const cause = allocation.verdict === 'stopped' ? allocation.cause : undefined;
      durations?.node(durationMs, cause ?? outcomeOf(answerOf(allocation)));
      if (allocation.verdict === 'stopped') host.log.info({ node, durationMs }, allocation.reason);
      hunt.unreportedMs += durationMs;
      if (cause && cause !== 'timed-out') hunt.note(key, 'hard');
      else {
        hunt.spentMs += durationMs;
        hunt.note(key, answerOf(allocation));
      }
      if (this.hunts.get(lane) !== hunt) this.report(hunt);
      for (const waiting of [lane, ...this.queued]) this.retry(waiting);
      this.queued.clear();
    });
    return true;
  }

  /** Nodes that the budget did not reach come first; only then are those that timed out tried again. */
  private backOff(lane: string, hunt: Hunt): void {
    if (hunt.cancelRetry) return;
    const { skipped } = hunt;
    const delayMs = Math.min(
      LONGEST_RETRY_MS,
      Math.max(FIRST_RETRY_MS, this.timeoutMs) * 2 ** hunt.retries++,
    );
    hunt.cancelRetry = this.ports.host.clock.after(delayMs, () => {
      hunt.refill();
      if (!skipped) hunt.forgetTimeouts();
      this.retry(lane);
    });
  }

  private report(hunt: Hunt): void {
    if (hunt.unreportedMs > 0) this.ports.durations?.overall(hunt.unreportedMs);
    hunt.unreportedMs = 0;
  }
}
