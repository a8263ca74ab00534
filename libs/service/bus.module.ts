import { Inject, Module, type OnApplicationShutdown, type OnModuleInit } from '@nestjs/common';
import { Bus, NatsGcsLink, RequestServer, StreamServer } from '#bus';
import { BerthError } from '#contracts';
import { busOf } from './bus-of.js';
import { HealthModule, Readiness } from './health.module.js';
import { HOST, SERVICE_NAME, SETTINGS } from './host.module.js';
import { Metrics, MetricsModule } from './metrics.module.js';
import type { ServiceName, ServiceSettings } from './service-settings.js';

/** Calls the leading gcs, as this service. */
export const GCS_LINK = Symbol('gcs link');

/** The connection to NATS, and the Nest transports over it. */
@Module({
  imports: [HealthModule, MetricsModule],
  providers: [
    { provide: Bus, inject: [HOST, SERVICE_NAME, SETTINGS], useFactory: busOf },
    {
      provide: GCS_LINK,
      inject: [Bus, SERVICE_NAME, SETTINGS],
      useFactory: (bus: Bus, name: ServiceName, settings: ServiceSettings) =>
        new NatsGcsLink(bus, {
          token: settings.BERTH_SERVICE_TOKEN,
          service: name === 'gcs' ? undefined : name,
        }),
    },
    { provide: RequestServer, inject: [Bus], useFactory: (bus: Bus) => new RequestServer(bus) },
    { provide: StreamServer, inject: [Bus], useFactory: (bus: Bus) => new StreamServer(bus) },
  ],
  exports: [Bus, GCS_LINK, RequestServer, StreamServer],
})
export class BusModule implements OnModuleInit, OnApplicationShutdown {
  constructor(
    @Inject(Bus) private readonly bus: Bus,
    @Inject(Readiness) private readonly readiness: Readiness,
    @Inject(Metrics) private readonly metrics: Metrics,
  ) {}

  onModuleInit(): void {
    const { bus, readiness, metrics } = this;
    readiness.addCondition(
      () => bus.connected,
      () => new BerthError('unavailable', 'waiting for NATS'),
    );
    metrics.gauge('berth_nats_connected', '1 while connected to NATS.', () => Number(bus.connected));
    bus.start();
  }

  onApplicationShutdown(): Promise<void> {
    return this.bus.close();
  }
}
