import type { Server } from 'node:http';
import {
  Inject,
  Module,
  type BeforeApplicationShutdown,
  type OnApplicationBootstrap,
  type OnModuleInit,
} from '@nestjs/common';
import { HttpAdapterHost } from '@nestjs/core';
import { Bus, type NatsGcsLink } from '#bus';
import { SUBJECTS, subjectToken } from '#contracts';
import type { Cancel, Host } from '#runtime';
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
import { BytesController } from './bytes.controller.js';
import { CallbackController } from './callback.controller.js';
import { Gateway } from './core/index.js';
import { MeasureController } from './measure.controller.js';
import { ALIVE_SUBJECT, PeersController } from './peers.controller.js';
import type { Settings } from './settings.js';
import { serveWorkers } from './worker-sockets.js';

@Module({
  imports: [BusModule, HealthModule, LedgerFeedModule, MetricsModule],
  controllers: [BytesController, CallbackController, MeasureController, PeersController],
  providers: [
    {
      provide: Gateway,
      inject: [HOST, SETTINGS, GCS_LINK, LedgerFeed, Bus],
      useFactory: (host: Host, settings: Settings, gcs: NatsGcsLink, feed: LedgerFeed, bus: Bus) =>
        new Gateway({
          host,
          settings: {
            closedTimeoutMs: settings.BERTH_CLOSED_TIMEOUT,
            silenceTimeoutMs: settings.BERTH_SILENCE_TIMEOUT,
            ackTimeoutMs: settings.BERTH_ACK_TIMEOUT,
          },
          serviceToken: settings.BERTH_SERVICE_TOKEN,
          gcs,
          bytes: (name, request, body) => gcs.bytes(name, request, body),
          follow: (listener) => feed.follow(listener),
          publishView: (view) => bus.notify(`${SUBJECTS.views}.${subjectToken(view.node)}`, view),
          announce: (gateway) => bus.notify(ALIVE_SUBJECT, { gateway }),
        }),
    },
  ],
})
export class WorkerGatewayModule implements OnModuleInit, OnApplicationBootstrap, BeforeApplicationShutdown {
  private dropWorkers: Cancel | undefined;

  constructor(
    @Inject(Gateway) private readonly core: Gateway,
    @Inject(HOST) private readonly host: Host,
    @Inject(HttpAdapterHost) private readonly http: HttpAdapterHost,
    @Inject(Readiness) private readonly readiness: Readiness,
    @Inject(Metrics) private readonly metrics: Metrics,
  ) {}

  onModuleInit(): void {
    const { core, readiness, metrics } = this;
    readiness.addCondition(() => core.ready);
    metrics.gauge('berth_gateway_connections', 'Workers that are connected.', () => core.stats().connections);
    metrics.counter(
      'berth_gateway_probes_total',
      'Probes sent to silent workers.',
      () => core.stats().probes,
    );
  }

  onApplicationBootstrap(): void {
    const server: Server = this.http.httpAdapter.getHttpServer();
    this.core.start();
    this.dropWorkers = serveWorkers(server, this.host, (socket) => this.core.accept(socket));
  }

  beforeApplicationShutdown(): void {
    this.core.stop();
    this.dropWorkers?.();
  }
}
