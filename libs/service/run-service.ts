import 'reflect-metadata';
import type { Server } from 'node:http';
import { isIPv6, type AddressInfo } from 'node:net';
import type { INestApplication, Type } from '@nestjs/common';
import type { Logger } from 'pino';
import type { z } from 'zod';
import { RequestServer, StreamServer } from '#bus';
import { BerthError } from '#contracts';
import { tlsOf } from './exposure.js';
import { HostModule } from './host.module.js';
import { createHttpApp } from './http-app.js';
import { createLog } from './logs.js';
import { DEFAULT_PORTS, type ServiceName, type ServiceSettings } from './service-settings.js';
import { readSettings } from './settings.js';

const STOP_TIMEOUT_MS = 8000;

export interface ListenOptions {
  host: string;
  port: number;
  tls: { cert: string; key: string } | undefined;
}

/** Starts the application and opens its port. */
type Listen = (app: INestApplication, options: ListenOptions) => Promise<AddressInfo>;

const listenItself: Listen = async (app, { host, port }) =>
  ((await app.listen(port, host)) as Server).address() as AddressInfo;

/**
 * Runs this process as a service, until SIGTERM or SIGINT. Exits with 2 on bad settings.
 *
 * Nest finishes one hook in every module before it begins the next, which gives the order:
 *
 * 1. `onModuleInit`: the bus dials, and metrics and readiness checks are registered.
 * 2. `onApplicationBootstrap`: the core starts. Then the port and the transports open.
 * 3. `onModuleDestroy`: the service stops being ready.
 * 4. `beforeApplicationShutdown`: the core stops, then its followers. Then the port and the transports close.
 * 5. `onApplicationShutdown`: the database and the bus close.
 */
export async function runService(
  name: ServiceName,
  schema: z.ZodObject & z.ZodType<ServiceSettings>,
  module: Type,
  listen = listenItself,
): Promise<void> {
  const log = createLog(name);
  const die = (err: unknown): never => {
    log.fatal({ err }, err instanceof Error ? err.message : 'failed');
    return process.exit(err instanceof BerthError && err.code === 'invalid' ? 2 : 1);
  };
  process.on('uncaughtException', die);
  try {
    const app = await start(name, readSettings(schema, process.env), module, listen, log);
    // Nest's `enableShutdownHooks` would wait for ever on a hook that hangs.
    let stopping = false;
    const onSignal = (): void => {
      if (stopping) return;
      stopping = true;
      log.info('stopping');
      setTimeout(() => die(new Error('did not stop in time')), STOP_TIMEOUT_MS);
      app.close().then(() => process.exit(0), die);
    };
    process.on('SIGTERM', onSignal).on('SIGINT', onSignal);
  } catch (error) {
    die(error);
  }
}

async function start(
  name: ServiceName,
  settings: ServiceSettings,
  module: Type,
  listen: Listen,
  log: Logger,
): Promise<INestApplication> {
  log.level = settings.BERTH_LOG_LEVEL;
  const tls = tlsOf(settings);
  const app = await createHttpApp({ module, imports: [HostModule.forRoot(name, settings, log)] }, log, tls);
  app.connectMicroservice({ strategy: app.get(RequestServer) });
  app.connectMicroservice({ strategy: app.get(StreamServer) });
  const wanted = { host: settings.BERTH_HOST, port: settings.BERTH_PORT ?? DEFAULT_PORTS[name], tls };
  const { address, port } = await listen(app, wanted);
  await app.startAllMicroservices();
  log.info(
    { url: `${tls ? 'https' : 'http'}://${isIPv6(address) ? `[${address}]` : address}:${port}` },
    'listening',
  );
  return app;
}
