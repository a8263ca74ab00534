import {
  Inject,
  Module,
  type BeforeApplicationShutdown,
  type OnApplicationBootstrap,
  type OnModuleInit,
} from '@nestjs/common';
import { HttpAdapterHost } from '@nestjs/core';
import type { EventStore, GcsLink, Host } from '#runtime';
import {
  BusModule,
  GCS_LINK,
  HALTED,
  HealthModule,
  HOST,
  LedgerFeed,
  LedgerFeedModule,
  Metrics,
  MetricsModule,
  Readiness,
  SETTINGS,
} from '#service';
import { AdviceController } from './advice.controller.js';
import { Autoscaler, type Provider } from './core/index.js';
import { LeaderDuties } from './leader-duties.js';
import { configureProviders } from './providers/configure.js';
import type { Settings } from './settings.js';
import { EVENT_STORE, StorageModule } from './storage.module.js';

/** Those that launch instances, by name. */
const INSTANCE_PROVIDERS = Symbol('instance providers');

@Module({
  imports: [BusModule, HealthModule, LedgerFeedModule, MetricsModule, StorageModule],
  controllers: [AdviceController],
  providers: [
    LeaderDuties,
    {
      provide: INSTANCE_PROVIDERS,
      inject: [SETTINGS],
      useFactory: (settings: Settings) => configureProviders(settings, process.env),
    },
    {
      provide: Autoscaler,
      inject: [HOST, SETTINGS, GCS_LINK, LedgerFeed, EVENT_STORE, INSTANCE_PROVIDERS, LeaderDuties],
      useFactory: (
        host: Host,
        settings: Settings,
        gcs: GcsLink,
        feed: LedgerFeed,
        store: EventStore,
        providers: Map<string, Provider>,
        duties: LeaderDuties,
      ) =>
        new Autoscaler({
          host,
          settings: {
            serviceToken: settings.BERTH_SERVICE_TOKEN,
            launchesInFlight: settings.BERTH_LAUNCHES_IN_FLIGHT,
          },
          gcs,
          follow: (listener, ended) => feed.follow(listener, ended),
          store,
          providers,
          termBegan: (head, queries, ended) => duties.begin(head, queries, ended),
        }),
    },
  ],
})
export class AutoscalerModule implements OnModuleInit, OnApplicationBootstrap, BeforeApplicationShutdown {
  constructor(
    @Inject(Autoscaler) private readonly core: Autoscaler,
    @Inject(LeaderDuties) private readonly duties: LeaderDuties,
    @Inject(EVENT_STORE) private readonly store: EventStore,
    @Inject(HttpAdapterHost) private readonly http: HttpAdapterHost,
    @Inject(Readiness) private readonly readiness: Readiness,
    @Inject(Metrics) private readonly metrics: Metrics,
  ) {}

  onModuleInit(): void {
    const { duties, readiness, metrics } = this;
    readiness.addCondition(
      () => !this.core.halted,
      () => HALTED,
    );
    // A standby is ready too.
    readiness.addCondition(() => this.reachesStore());
    metrics.gauge('berth_leading', '1 while this process leads.', () => Number(duties.leading));
    metrics.gauge('berth_instances', 'Instances that are not terminated.', () => this.prices().length);
    metrics.gauge('berth_cost_per_hour', 'Their price an hour.', () =>
      this.prices().reduce((sum, price) => sum + price, 0),
    );
    metrics.counters(
      'berth_instance_failures_total',
      'Launches, joins and terminations that failed.',
      'step',
      () => Object.entries(duties.failures),
    );
  }

  onApplicationBootstrap(): void {
    // A process that cannot have its port must not take the lease first.
    this.http.listen$.subscribe(() => this.core.start());
  }

  beforeApplicationShutdown(): Promise<void> {
    return this.core.stop();
  }

  private reachesStore(): Promise<boolean> {
    return this.store.findSnapshot().then(
      () => true,
      () => false,
    );
  }

  private prices(): number[] {
    return [...(this.core.fleet?.instances.values() ?? [])].map(({ spec }) => spec.pricePerHour);
  }
}
