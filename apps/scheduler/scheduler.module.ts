import {
  Inject,
  Module,
  type BeforeApplicationShutdown,
  type OnApplicationBootstrap,
  type OnModuleInit,
} from '@nestjs/common';
import type { GcsLink, Host } from '#runtime';
import {
  BusModule,
  GCS_LINK,
  HealthModule,
  HOST,
  LedgerFeed,
  LedgerFeedModule,
  Metrics,
  MetricsModule,
  Readiness,
  SETTINGS,
} from '#service';
import { Scheduler, type FilterDurations } from './core/index.js';
import { exportTotals, filterDurations } from './metrics.js';
import { SchedulerController } from './scheduler.controller.js';
import { SearchThreads } from './search/search-threads.js';
import type { Settings } from './settings.js';

const FILTER_DURATIONS = Symbol('filter durations');

@Module({
  imports: [BusModule, HealthModule, LedgerFeedModule, MetricsModule],
  controllers: [SchedulerController],
  providers: [
    { provide: SearchThreads, inject: [HOST], useFactory: (host: Host) => new SearchThreads(host) },
    { provide: FILTER_DURATIONS, inject: [Metrics], useFactory: filterDurations },
    {
      provide: Scheduler,
      inject: [HOST, SETTINGS, GCS_LINK, LedgerFeed, SearchThreads, FILTER_DURATIONS],
      useFactory: (
        host: Host,
        settings: Settings,
        gcs: GcsLink,
        feed: LedgerFeed,
        threads: SearchThreads,
        durations: FilterDurations,
      ) =>
        new Scheduler({
          host,
          settings: {
            holdAfterMs: settings.BERTH_HOLD_AFTER,
            filterTimeoutMs:
              settings.BERTH_FEATURE_GATES?.FilterTimeout === false ? 0 : settings.BERTH_FILTER_TIMEOUT,
          },
          gcs,
          follow: (listener) => feed.follow(listener),
          search: (problem) => threads.search(problem),
          durations,
        }),
    },
  ],
})
export class SchedulerModule implements OnModuleInit, OnApplicationBootstrap, BeforeApplicationShutdown {
  constructor(
    @Inject(Scheduler) private readonly scheduler: Scheduler,
    @Inject(Readiness) private readonly readiness: Readiness,
    @Inject(Metrics) private readonly metrics: Metrics,
  ) {}

  onModuleInit(): void {
    this.readiness.addCondition(() => this.scheduler.ready);
    exportTotals(this.metrics, this.scheduler);
  }

  onApplicationBootstrap(): void {
    this.scheduler.start();
  }

  beforeApplicationShutdown(): void {
    this.scheduler.stop();
  }
}
