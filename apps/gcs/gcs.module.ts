import type { AddressInfo } from 'node:net';
import { Inject, Module, type BeforeApplicationShutdown, type OnModuleInit } from '@nestjs/common';
import { Bus } from '#bus';
import type { EventStore, GcsLink, Host } from '#runtime';
import {
  BusModule,
  GCS_LINK,
  HALTED,
  HealthModule,
  HOST,
  Metrics,
  MetricsModule,
  Readiness,
  SETTINGS,
  type ListenOptions,
} from '#service';
import { busAdviser } from './adviser.js';
import { BusController } from './api/bus.controller.js';
import { DashboardController } from './api/dashboard.controller.js';
import { Dispatcher } from './api/dispatcher.js';
import { FrontThread } from './api/front-thread.js';
import { ProjectMetricsController } from './api/project-metrics.controller.js';
import { exportCluster } from './cluster-metrics.js';
import { CommitMetrics } from './commit-metrics.js';
import {
  Gcs,
  type Adviser,
  type HistoryStore,
  type RetentionStore,
  type SampleStore,
  type StoredIndex,
} from './core/index.js';
import { LeaderDuties } from './leader-duties.js';
import type { Settings } from './settings.js';
import {
  EVENT_STORE,
  HISTORY_STORE,
  RETENTION_STORE,
  SAMPLE_STORE,
  StorageModule,
  STORED_INDEX,
} from './storage.module.js';

const ADVISER = Symbol('adviser');
const LEADER_TIMEOUT_MS = 1000;

@Module({
  imports: [BusModule, HealthModule, MetricsModule, StorageModule],
  controllers: [BusController, DashboardController, ProjectMetricsController],
  providers: [
    CommitMetrics,
    Dispatcher,
    FrontThread,
    LeaderDuties,
    { provide: ADVISER, inject: [Bus], useFactory: busAdviser },
    {
      provide: Gcs,
      inject: [
        HOST,
        SETTINGS,
        EVENT_STORE,
        HISTORY_STORE,
        SAMPLE_STORE,
        STORED_INDEX,
        RETENTION_STORE,
        ADVISER,
        LeaderDuties,
        FrontThread,
      ],
      useFactory: (
        host: Host,
        settings: Settings,
        store: EventStore,
        history: HistoryStore,
        samples: SampleStore,
        stored: StoredIndex,
        retention: RetentionStore,
        advise: Adviser,
        duties: LeaderDuties,
        front: FrontThread,
      ) =>
        new Gcs({
          host,
          settings: {
            adminToken: settings.BERTH_ADMIN_TOKEN,
            serviceToken: settings.BERTH_SERVICE_TOKEN,
            memoryLadderBytes: settings.BERTH_MEMORY_LADDER,
            yieldAfterMs: settings.BERTH_YIELD_AFTER,
            admitWithinMs: settings.BERTH_ADMIT_WITHIN,
            backlogBytes: settings.BERTH_BACKLOG_LIMIT,
            leaseMs: settings.BERTH_LEASE,
            maxGraceMs: settings.BERTH_MAX_GRACE,
            retryBackoffMs: settings.BERTH_RETRY_BACKOFF,
            usageHalfLifeMs: settings.BERTH_USAGE_HALF_LIFE,
            minRunMs: settings.BERTH_MIN_RUN_TIME,
            requestsPerSecond: settings.BERTH_REQUESTS_PER_SECOND,
            retentionMs: settings.BERTH_RETENTION,
            snapshotEvery: settings.BERTH_SNAPSHOT_EVERY,
          },
          store,
          history,
          samples,
          stored,
          retention,
          readPart: (key) => front.readPart(key),
          advise,
          termBegan: (head, ended) => duties.begin(head, ended),
        }),
    },
  ],
})
export class GcsModule implements OnModuleInit, BeforeApplicationShutdown {
  constructor(
    @Inject(Gcs) private readonly core: Gcs,
    @Inject(Dispatcher) private readonly dispatcher: Dispatcher,
    @Inject(LeaderDuties) private readonly duties: LeaderDuties,
    @Inject(GCS_LINK) private readonly leader: GcsLink,
    @Inject(FrontThread) private readonly front: FrontThread,
    @Inject(Readiness) private readonly readiness: Readiness,
    @Inject(Metrics) private readonly metrics: Metrics,
  ) {}

  onModuleInit(): void {
    const { core, duties, readiness, metrics } = this;
    const { totals } = this.dispatcher;
    // A standby is ready when there is a leader to pass requests on to.
    readiness.addCondition(
      () => core.leading || this.reachesLeader(),
      () => (core.halted ? HALTED : undefined),
    );
    metrics.gauge('berth_gcs_leading', '1 while this process leads.', () => Number(core.leading));
    metrics.gauge('berth_ledger_position', 'The last event that was committed.', () => core.stats().position);
    metrics.gauge(
      'berth_gcs_queued_requests',
      'Requests that wait for their answer.',
      () => core.stats().queued,
    );
    metrics.gauge(
      'berth_relay_position',
      'The last event that reached JetStream.',
      () => duties.relayedPosition,
    );
    metrics.gauge(
      'berth_history_position',
      'The last event in the history index.',
      () => core.stats().indexed,
    );
    metrics.gauge(
      'berth_kept_snapshot_position',
      'The last snapshot that is kept for replays.',
      () => core.stats().kept,
    );
    exportCluster(metrics, core);
    metrics.counter('berth_gcs_requests_total', 'Requests answered.', () => totals.requests);
    metrics.counter('berth_gcs_refusals_total', 'Requests refused.', () => totals.refusals);
  }

  async listen(options: ListenOptions): Promise<AddressInfo> {
    // A process that cannot have its port must not take the lease first.
    const address = await this.front.listen(options);
    this.core.start();
    return address;
  }

  async beforeApplicationShutdown(): Promise<void> {
    await this.core.stop();
    await this.front.close();
  }

  private reachesLeader(): Promise<boolean> {
    return this.leader.call('ledger.snapshot', {}, { timeoutMs: LEADER_TIMEOUT_MS }).then(
      () => true,
      () => false,
    );
  }
}
