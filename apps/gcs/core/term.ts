import { LIMITS, type LedgerEvent, type Rules } from '#contracts';
import {
  DEFAULT_RULES,
  enforceDeadlines,
  FitForecast,
  recordRules,
  startTimeline,
  type Cluster,
  type Context,
  type Decision,
} from '#domain/cluster';
import { unusedDevices } from '#domain/scheduling';
import { repeat, SteadyClock, type Head } from '#runtime';
import { Census } from './census.js';
import { History } from './history/history.js';
import type { PendingCommit } from './ledger/pending-commit.js';
import { EventPages } from './ledger/event-pages.js';
import { ReadModel } from './ledger/read-model.js';
import { loadCluster, type Snapshotter } from './ledger/snapshots.js';
import { Waiters } from './ledger/waiters.js';
import { Writer } from './ledger/writer.js';
import { Overview } from './overview.js';
import { Past } from './past/past.js';
import type { GcsPorts, GcsSettings, SampleKind, TermObserver } from './ports.js';
import { Pruner } from './pruner.js';
import { SampleArchive } from './samples/archive.js';
import { LoadHistory } from './samples/load-history.js';
import { Recorder } from './samples/recorder.js';
import { ShareHistory } from './samples/share-history.js';
import { Surveys } from './surveys.js';

const DEADLINE_CHECK_MS = 100;
const SAMPLE_EVERY_MS = 1000;
const PRUNE_EVERY_MS = 60_000;
const PAST_KEPT_MS = 300_000;

function rulesOf(settings: GcsSettings): Rules {
  return {
    memoryLadderBytes: settings.memoryLadderBytes ?? DEFAULT_RULES.memoryLadderBytes,
    yieldAfterMs: settings.yieldAfterMs ?? DEFAULT_RULES.yieldAfterMs,
    admitWithinMs: settings.admitWithinMs ?? DEFAULT_RULES.admitWithinMs,
    backlogBytes: settings.backlogBytes ?? DEFAULT_RULES.backlogBytes,
    leaseMs: settings.leaseMs ?? DEFAULT_RULES.leaseMs,
    maxGraceMs: settings.maxGraceMs ?? DEFAULT_RULES.maxGraceMs,
    retryBackoffMs: settings.retryBackoffMs ?? DEFAULT_RULES.retryBackoffMs,
    usageHalfLifeMs: settings.usageHalfLifeMs ?? DEFAULT_RULES.usageHalfLifeMs,
    minRunMs: settings.minRunMs ?? DEFAULT_RULES.minRunMs,
  };
}

/** One epoch of leading, and everything in memory that must not outlive it. */
export class Term {
  readonly epoch: number;
  readonly waiters: Waiters;
  readonly writer: Writer;
  readonly pages: EventPages;
  readonly history: History;
  readonly readModel: ReadModel;
  readonly overview: Overview;
  readonly surveys: Surveys;
  readonly loadHistory: LoadHistory;
  readonly shareHistory: ShareHistory;
  readonly forecast: FitForecast;
  readonly census: Census;
  /** The furthest position that this term has recorded as lost in a restore. */
  lostPosition = 0;
  private readonly context: Omit<Context, 'actor' | 'nowMs'>;
  private readonly steadyClock: SteadyClock;
  private recentPast: { past: Past; askedAtMs: number } | undefined;
  private observer: TermObserver | undefined;

  private constructor(
    readonly ports: GcsPorts,
    readonly cluster: Cluster,
    private readonly head: Head,
    private readonly snapshotter: Snapshotter,
  ) {
    const { host, store } = ports;
    this.epoch = head.epoch;
    this.context = { cluster, idTag: host.randomId(6), unusedDevices };
    this.steadyClock = new SteadyClock(host.clock);
    this.waiters = new Waiters(host.clock);
    const committed = (commit: PendingCommit, tookMs: number): void => this.committed(commit, tookMs);
    const beforeEvent = (event: LedgerEvent): void => {
      snapshotter.beforeEvent(event);
      this.history.beforeEvent(event);
    };
    const { waiters, context } = this;
    this.writer = new Writer({ host, store, waiters, context, beforeEvent, committed }, head);
    this.overview = new Overview(cluster, host.clock);
    const recorderOf = (kind: SampleKind): Recorder =>
      new Recorder(new SampleArchive(ports.samples, kind, head.epoch), host);
    this.surveys = new Surveys(cluster, host.clock);
    this.loadHistory = new LoadHistory(this.overview, host, recorderOf('load'));
    this.shareHistory = new ShareHistory(cluster, host, this.surveys, recorderOf('shares'));
    this.forecast = new FitForecast(cluster);
    this.census = new Census(cluster, host.clock);
    this.pages = new EventPages(store);
    this.history = new History(ports, this.pages, cluster, head);
    this.readModel = new ReadModel(store);
  }

  static async load(ports: GcsPorts, head: Head): Promise<Term> {
    const [cluster, snapshotter] = await loadCluster(ports, head);
    return new Term(ports, cluster, head, snapshotter);
  }

  past(): Past {
    const past = this.recentPast?.past ?? new Past(this);
    this.recentPast = { past, askedAtMs: this.ports.host.clock.elapsedMs() };
    return past;
  }

  async serve(ended: AbortSignal): Promise<void> {
    const { clock } = this.ports.host;
    if (this.head.position === 0) void this.decide('timeline.start', startTimeline);
    const rules = rulesOf(this.ports.settings);
    void this.decide('rules.record', (context) => recordRules(context, rules));
    this.observer = this.ports.termBegan(this.head, ended);
    const { writer } = this;
    const timers = [
      repeat(clock, DEADLINE_CHECK_MS, () => (writer.isDeciding ? undefined : this.enforceDeadlines())),
      repeat(clock, SAMPLE_EVERY_MS, () => (writer.isDeciding ? undefined : this.loadHistory.sample())),
      repeat(clock, SAMPLE_EVERY_MS, () => (writer.isDeciding ? undefined : this.shareHistory.sampleIfDue())),
      repeat(clock, PRUNE_EVERY_MS, () => this.prune()),
    ];
    this.history.follow(ended);
    const { retention, settings } = this.ports;
    if (retention && settings.retentionMs)
      void new Pruner(this.ports, this.cluster, retention, settings.retentionMs, ended).run();
    try {
      await writer.run(ended);
    } finally {
      for (const cancel of timers) cancel();
    }
  }

  private committed({ entries, events, cursor }: PendingCommit, tookMs: number): void {
    if (entries.length === 0) return;
    this.pages.committed(entries);
    this.history.committed(cursor.position);
    for (const event of events) this.forecast.observe(event);
    this.observer?.committed(entries, events, tookMs);
    this.snapshotter.takeIfDue(cursor);
  }

  /** A decision changes nothing until it is driven, so a look at its first fact spares an idle cluster the commit. */
  private async enforceDeadlines(): Promise<void> {
    const context = { ...this.context, actor: 'gcs', nowMs: this.ports.host.clock.now() };
    const enforce = (context: Context): Decision =>
      enforceDeadlines(context, this.steadyClock.steadySinceMs());
    if (!enforce(context).next().done) await this.decide('deadlines.enforce', enforce);
  }

  private async prune(): Promise<void> {
    const { store, host } = this.ports;
    if (host.clock.elapsedMs() - (this.recentPast?.askedAtMs ?? 0) > PAST_KEPT_MS)
      this.recentPast = undefined;
    await store
      .pruneReplies(host.clock.now() - LIMITS.idempotencyWindowMs)
      .catch((err: unknown) => host.log.warn({ err }, 'cannot prune replies'));
  }

  /** For gcs's own decisions, which are made again if this try is refused. */
  private decide(command: string, decide: (context: Context) => Decision): Promise<unknown> {
    return new Promise((answer) =>
      this.writer.submit({ actor: 'gcs', cause: { command }, urgent: true, sizeBytes: 0, decide, answer }),
    ).catch(() => undefined);
  }
}
