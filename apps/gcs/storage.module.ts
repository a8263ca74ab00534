import { Inject, Module, type OnApplicationShutdown, type Provider } from '@nestjs/common';
import { Database, PostgresEventStore } from '#event-store';
import type { Host } from '#runtime';
import { HOST, SETTINGS } from '#service';
import type { Settings } from './settings.js';
import {
  gcsDatabase,
  PostgresLogStore,
  PostgresRetentionStore,
  PostgresWorkdirStore,
} from './storage/index.js';

export const EVENT_STORE = Symbol('event store');
export const LOG_STORE = Symbol('log store');
export const WORKDIR_STORE = Symbol('workdir store');
export const RETENTION_STORE = Symbol('retention store');

function inDatabase(token: symbol, Store: new (database: Database) => object): Provider {
  return { provide: token, inject: [Database], useFactory: (database: Database) => new Store(database) };
}

@Module({
  providers: [
    {
      provide: Database,
      inject: [SETTINGS, HOST],
      useFactory: ({ BERTH_DATABASE_URL: url, BERTH_TLS_CA: ca }: Settings, { log }: Host) =>
        gcsDatabase({ url, ca, log }),
    },
    inDatabase(EVENT_STORE, PostgresEventStore),
    inDatabase(LOG_STORE, PostgresLogStore),
    inDatabase(WORKDIR_STORE, PostgresWorkdirStore),
    inDatabase(RETENTION_STORE, PostgresRetentionStore),
  ],
  exports: [EVENT_STORE, LOG_STORE, WORKDIR_STORE, RETENTION_STORE],
})
export class StorageModule implements OnApplicationShutdown {
  constructor(@Inject(Database) private readonly database: Database) {}

  onApplicationShutdown(): Promise<void> {
    return this.database.close();
  }
}
