import { Module, type DynamicModule } from '@nestjs/common';
import { randomId, systemClock, type Host, type Log } from '#runtime';
import type { ServiceName, ServiceSettings } from './service-settings.js';

export const SERVICE_NAME = Symbol('service name');
/** The output of the service's own schema, which extends `ServiceSettings`. */
export const SETTINGS = Symbol('settings');
export const HOST = Symbol('host');

/** What every module may take from the process. It is known before Nest starts, which needs the log and TLS. */
@Module({})
export class HostModule {
  static forRoot(name: ServiceName, settings: ServiceSettings, log: Log): DynamicModule {
    return {
      module: HostModule,
      global: true,
      providers: [
        { provide: SERVICE_NAME, useValue: name },
        { provide: SETTINGS, useValue: settings },
        { provide: HOST, useFactory: (): Host => ({ clock: systemClock, log, randomId }) },
      ],
      exports: [SERVICE_NAME, SETTINGS, HOST],
    };
  }
}
