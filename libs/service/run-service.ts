import 'reflect-metadata';
import type { Server } from 'node:http';
import type { Provider, Type } from '@nestjs/common';
import type { Logger } from 'pino';
import type { z } from 'zod';
import { Bus, NatsGcsLink, RequestServer, StreamServer } from '#bus';
import { BerthError } from '#contracts';
import { randomId, systemClock, type Host, type LedgerListener, type LedgerProgress } from '#runtime';
import { tlsOf } from './exposure.js';
import { HealthController, READINESS, type Readiness } from './health.controller.js';
import { createHttpApp } from './http-app.js';
import { LedgerController, LedgerFeed } from './ledger-feed.js';
import { createLog } from './logs.js';
import { Metrics } from './metrics.js';
import { DEFAULT_PORTS, type ServiceName, type ServiceSettings } from './service-settings.js';
import { readSettings } from './settings.js';

const STOP_TIMEOUT_MS = 8000;

/** What a service is given to build its core from. */
export interface ServiceContext<Settings> {
  settings: Settings;
  host: Host;
  bus: Bus;
  /** Speaks as this service. */
  gcs: NatsGcsLink;
  /** Starts feeding the listener from the ledger, until `ended` fires or the service stops. */
  follow(listener: LedgerListener, ended?: AbortSignal): LedgerProgress;
  requests: RequestServer;
  metrics: Metrics;
}

export interface Service {
  /** Nest controllers: HTTP routes, and methods marked `OnStream`, `OnRequest`, `Advises` or `OnNotice`. */
  controllers?: Type[];
  providers?: Provider[];
  start(http: Server): void;
  /** Whether it can do its work, given a connection to NATS. */
  ready(): boolean | Promise<boolean>;
  stop(): void | Promise<void>;
}

/** Runs this process as a service, until SIGTERM or SIGINT. Exits with 2 on bad settings. */
export async function runService<S extends z.ZodObject & z.ZodType<ServiceSettings>>(
  name: ServiceName,
  schema: S,
  assemble: (context: ServiceContext<z.output<S>>) => Service,
): Promise<void> {
  const log = createLog(name);
  const die = (err: unknown): never => {
    log.fatal({ err }, err instanceof Error ? err.message : 'failed');
    return process.exit(err instanceof BerthError && err.code === 'invalid' ? 2 : 1);
  };
  process.on('uncaughtException', die);
  try {
    const stop = await startService(name, readSettings(schema, process.env), assemble, log);
    let stopping: Promise<void> | undefined;
    const onSignal = (): void => {
      setTimeout(() => die(new Error('did not stop in time')), STOP_TIMEOUT_MS);
      stopping ??= stop().then(() => process.exit(0), die);
    };
    process.on('SIGTERM', onSignal).on('SIGINT', onSignal);
  } catch (error) {
    die(error);
  }
}

async function startService<Settings extends ServiceSettings>(
  name: ServiceName,
  settings: Settings,
  assemble: (context: ServiceContext<Settings>) => Service,
  log: Logger,
): Promise<() => Promise<void>> {
  log.level = settings.BERTH_LOG_LEVEL;
  const tls = tlsOf(settings);
  const host: Host = { clock: systemClock, log, randomId };
  const bus = new Bus(host, {
    name,
    urls: settings.BERTH_NATS_URL,
    user: settings.BERTH_NATS_USER,
    password: settings.BERTH_NATS_PASSWORD,
    ca: settings.BERTH_TLS_CA,
    replicas: settings.BERTH_NATS_REPLICAS,
  });
  bus.start();
  const follows = name !== 'gcs';
  const gcs = new NatsGcsLink(bus, {
    token: settings.BERTH_SERVICE_TOKEN,
    service: follows ? name : undefined,
  });
  const feed = new LedgerFeed(host, gcs);
  const requests = new RequestServer(bus);
  const metrics = new Metrics();
  metrics.gauge('berth_nats_connected', '1 while connected to NATS.', () => Number(bus.connected));
  if (follows)
    metrics.gauge('berth_ledger_position', 'The last event that was applied.', () => feed.position);
  const service = assemble({ settings, host, bus, gcs, follow: feed.follow.bind(feed), requests, metrics });

  let serving = false;
  const readiness: Readiness = async () => {
    if (!bus.connected) return 'waiting for NATS';
    return serving && (await service.ready()) ? undefined : `${name} is not ready`;
  };
  const controllers = [
    HealthController,
    ...(follows ? [LedgerController] : []),
    ...(service.controllers ?? []),
  ];
  const providers = [
    { provide: READINESS, useValue: readiness },
    { provide: Metrics, useValue: metrics },
    { provide: LedgerFeed, useValue: feed },
    ...(service.providers ?? []),
  ];
  const app = await createHttpApp({ controllers, providers }, log, tls);
  const streams = new StreamServer(bus, (kind) => kind !== 'events' || feed.followers.size > 0);
  for (const strategy of [requests, streams]) app.connectMicroservice({ strategy });
  await app.listen(settings.BERTH_PORT ?? DEFAULT_PORTS[name], settings.BERTH_HOST);
  service.start(app.getHttpServer());
  await app.startAllMicroservices();
  serving = true;
  log.info({ url: (await app.getUrl()).replace(/^https?/, tls ? 'https' : 'http') }, 'listening');

  return async () => {
    log.info('stopping');
    serving = false;
    await service.stop();
    feed.stop();
    await app.close();
    await bus.close();
  };
}
