/**
 * Answers quick device questions on the spot, and has the others searched on threads while the planner goes on.
 *
 * A question is first given a few milliseconds. If that does not settle it, it is noted as hard, a long search
 * starts, and the planner hears `searching`; when the search ends, the planner is told to try the class again,
 * and finds the answer waiting. A class has a budget of time across nodes. Once that is spent, or all its
 * searches have timed out, it backs off and then starts a new round.
 */
import { createHash } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import type { Allocation } from '#domain/devices/allocator';
import {
  answerOf,
  type CloseReason,
  type DeviceAnswer,
  type DeviceQuestion,
  type DeviceSolver,
  quickAnswer,
} from '#domain/scheduling';
import type { Cancel } from '#runtime';
import type { RunningSearch, SchedulerPorts } from './ports.js';

const DEFAULT_TIMEOUT_MS = 10_000;
const MAX_SEARCHES = 4;
const MAX_SEARCHES_A_CLASS = 2;
/** A class's budget across nodes, in timeouts. */
const BUDGET_TIMEOUTS = 4;
/** Quick searches that may run out of steps in one try, before other work gets a turn. */
const MAX_EXHAUSTED = 8;
const MAX_RESULTS = 20_000;
const FIRST_RETRY_MS = 1000;
const LONGEST_RETRY_MS = 300_000;
const SEARCHING = { cause: 'searching' } as const;

const outcomeOf = (answer: DeviceAnswer): string => (Array.isArray(answer) ? 'allocated' : answer.cause);

/** Equal for questions that have the same answers, as long as the device classes stay as they are. */
function digestOf({ node, inventory, problem }: DeviceQuestion): string {
  const devices = problem.devices.map(({ device, freeMillis, inUse, capacityLeft }) =>
    [device.key, freeMillis, inUse, ...(capacityLeft?.values() ?? [])].join(),
  );
  const text = [
    node,
    inventory,
    JSON.stringify([problem.claims, problem.gpu]),
    ...devices,
    ...problem.countersLeft.values(),
  ];
  return createHash('sha256').update(text.join(' ')).digest('base64');
}

/** The long searches of one request class. */
class ClassSearches {
  /** By digest. `hard`: a quick search did not settle it, and no long one has. */
  readonly results = new LRUCache<string, 'hard' | 'running' | DeviceAnswer>({
    maxSize: MAX_RESULTS,
    sizeCalculation: () => 1,
  });
  /** With the node that each is on. */
  readonly running = new Map<RunningSearch, string>();
  /** Of the budget. */
  spentMs = 0;
  /** Since the overall duration was last reported. */
  unreportedMs = 0;
  /** In the present try: quick searches that ran out of steps, and whether a node was left out or timed out. */
  exhausted = 0;
  skipped = false;
  timedOut = false;
  retries = 0;
  cancelRetry: Cancel | undefined;

  newRound(): void {
    this.spentMs = 0;
    this.cancelRetry?.();
    this.cancelRetry = undefined;
  }
}

export class DeviceSearches implements DeviceSolver {
  running = 0;
  private readonly byClass = new Map<string, ClassSearches>();
  /** Classes that would start a search if fewer were running. */
  private readonly queued = new Set<string>();
  private readonly timeoutMs: number;
  /** Spent on quick searches in the present try. */
  private quickMs: number | undefined;

  constructor(
    private readonly ports: Pick<SchedulerPorts, 'host' | 'settings' | 'search' | 'durations'>,
    private readonly retry: (key: string) => void,
  ) {
    this.timeoutMs = (ports.settings.filterTimeoutMs ?? DEFAULT_TIMEOUT_MS) || Infinity;
  }

  answer(question: DeviceQuestion): DeviceAnswer {
    const known = this.byClass.get(question.key);
    const result = known?.results.get(digestOf(question));
    if (result === 'running') return SEARCHING;
    if (typeof result === 'object') {
      if (known && !question.peek && outcomeOf(result) === 'timed-out') known.timedOut = true;
      return result;
    }
    const triesQuickly = !result && (known?.exhausted ?? 0) < MAX_EXHAUSTED;
    const quick = triesQuickly ? this.quickly(question) : SEARCHING;
    if (outcomeOf(quick) !== 'searching') return quick;
    const searches = known ?? new ClassSearches();
    this.byClass.set(question.key, searches);
    if (triesQuickly) {
      searches.results.set(digestOf(question), 'hard');
      searches.exhausted++;
    }
    const isSpent = this.isSpent(searches);
    const isHard = triesQuickly || result === 'hard';
    if (!question.peek && (isSpent || !isHard || !this.start(searches, question))) searches.skipped = true;
    return isSpent ? { cause: 'timed-out' } : SEARCHING;
  }

  begin(key: string): void {
    this.quickMs = undefined;
    const searches = this.byClass.get(key);
    if (searches) searches.exhausted = 0;
  }

  tried(key: string, placed: boolean): void {
    const searches = this.byClass.get(key);
    if (!searches)
      return this.quickMs === undefined ? undefined : this.ports.durations?.overall(this.quickMs);
    searches.unreportedMs += this.quickMs ?? 0;
    if (searches.exhausted > 0) searches.spentMs += this.quickMs ?? 0;
    const isSpent = this.isSpent(searches);
    const isIdle = searches.running.size === 0;
    if (placed) {
      searches.newRound();
      searches.retries = 0;
    } else if (searches.exhausted >= MAX_EXHAUSTED && !isSpent)
      this.ports.host.clock.after(0, () => this.retry(key));
    else if (isIdle && (searches.timedOut || (searches.skipped && isSpent)) && !this.queued.has(key))
      this.backOff(key, searches);
    if (placed || isIdle) this.report(searches);
    searches.skipped = false;
    searches.timedOut = false;
  }

  closed(key: string, reason: CloseReason): void {
    const searches = this.byClass.get(key);
    this.byClass.delete(key);
    this.queued.delete(key);
    searches?.newRound();
    for (const search of searches?.running.keys() ?? [])
      search.stop(reason === 'placed' ? 'enough-nodes' : 'cancelled');
  }

  changed(nodes?: ReadonlySet<string>): void {
    for (const [key, searches] of this.byClass) {
      if (!nodes) this.closed(key, 'cancelled');
      for (const [search, node] of searches.running) if (nodes?.has(node)) search.stop('cancelled');
      searches.newRound();
      this.retry(key);
    }
  }

  stop(): void {
    for (const key of this.byClass.keys()) this.closed(key, 'cancelled');
  }

  private isSpent({ spentMs }: ClassSearches, pledgedMs = 0): boolean {
    return this.timeoutMs < Infinity && spentMs + pledgedMs >= BUDGET_TIMEOUTS * this.timeoutMs;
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

  private start(searches: ClassSearches, question: DeviceQuestion): boolean {
    const { size } = searches.running;
    if (size >= MAX_SEARCHES_A_CLASS || this.isSpent(searches, size * this.timeoutMs)) return false;
    if (this.running >= MAX_SEARCHES) {
      this.queued.add(question.key);
      return false;
    }
    const { clock } = this.ports.host;
    const [digest, startMs] = [digestOf(question), clock.elapsedMs()];
    const search = this.ports.search(question.problem);
    const cancelTimeout =
      this.timeoutMs < Infinity ? clock.after(this.timeoutMs, () => search.stop('timed-out')) : undefined;
    this.running++;
    searches.running.set(search, question.node);
    searches.results.set(digest, 'running');
    void search.result.then((allocation) => {
      cancelTimeout?.();
      this.running--;
      searches.running.delete(search);
      searches.results.set(digest, this.ended(searches, question, allocation, clock.elapsedMs() - startMs));
      for (const key of [question.key, ...this.queued]) this.retry(key);
      this.queued.clear();
    });
    return true;
  }

  /** Accounts for a long search. One that was called off settles nothing, and costs its class nothing. */
  private ended(
    searches: ClassSearches,
    { key, node }: DeviceQuestion,
    allocation: Allocation,
    durationMs: number,
  ): 'hard' | DeviceAnswer {
    const stopCause = allocation.verdict === 'stopped' ? allocation.cause : undefined;
    this.ports.durations?.node(durationMs, stopCause ?? outcomeOf(answerOf(allocation)));
    if (allocation.verdict === 'stopped') this.ports.host.log.info({ node, durationMs }, allocation.reason);
    searches.unreportedMs += durationMs;
    if (this.byClass.get(key) !== searches) this.report(searches);
    if (stopCause && stopCause !== 'timed-out') return 'hard';
    searches.spentMs += durationMs;
    return answerOf(allocation);
  }

  /** Nodes that the budget did not reach come first; only then are those that timed out tried again. */
  private backOff(key: string, searches: ClassSearches): void {
    const { skipped, results } = searches;
    if (searches.cancelRetry) return;
    const delayMs = Math.min(
      LONGEST_RETRY_MS,
      Math.max(FIRST_RETRY_MS, this.timeoutMs) * 2 ** searches.retries++,
    );
    searches.cancelRetry = this.ports.host.clock.after(delayMs, () => {
      searches.newRound();
      for (const [digest, result] of skipped ? [] : [...results])
        if (typeof result === 'object' && outcomeOf(result) === 'timed-out') results.set(digest, 'hard');
      this.retry(key);
    });
  }

  private report(searches: ClassSearches): void {
    if (searches.unreportedMs > 0) this.ports.durations?.overall(searches.unreportedMs);
    searches.unreportedMs = 0;
  }
}
