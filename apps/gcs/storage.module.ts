import { Inject, Module, type OnApplicationShutdown } from '@nestjs/common';
import { ModuleRef } from '@nestjs/core';
import { Database, PostgresEventStore } from '#event-store';
import type { Host } from '#runtime';
import { HOST, SETTINGS } from '#service';
import { FrontThread } from './api/front-thread.js';
import type { Settings } from './settings.js';
import { PostgresHistoryStore } from './storage/history-store.js';
import { gcsDatabase } from './storage/index.js';
import { PostgresRetentionStore } from './storage/retention-store.js';
import { PostgresSampleStore } from './storage/sample-store.js';
import { PostgresStoredIndex } from './storage/stored-index.js';

export const EVENT_STORE = Symbol('event store');
export const HISTORY_STORE = Symbol('history store');
export const SAMPLE_STORE = Symbol('sample store');
export const STORED_INDEX = Symbol('stored index');
export const RETENTION_STORE = Symbol('retention store');

@Module({
  providers: [
    {
      provide: Database,
      inject: [SETTINGS, HOST],
      useFactory: ({ BERTH_DATABASE_URL: url, BERTH_TLS_CA: ca }: Settings, { log }: Host) =>
        gcsDatabase({ url, ca, log }),
    },
    {
      provide: EVENT_STORE,
      inject: [Database, ModuleRef],
      // The front has the blob store. It is looked up late, since it belongs to the module that imports this one.
      useFactory: (database: Database, module: ModuleRef) =>
        new PostgresEventStore(database, (range) =>
          module.get(FrontThread, { strict: false }).readArchive(range),
        ),
    },
    {
      provide: STORED_INDEX,
      inject: [Database, SETTINGS],
      useFactory: (database: Database, { BERTH_S3_URL: s3 }: Settings) =>
        new PostgresStoredIndex(database, s3 ? 's3' : 'database'),
    },
    {
      provide: HISTORY_STORE,
      inject: [Database, EVENT_STORE],
      useFactory: (database: Database, events: PostgresEventStore) =>
        new PostgresHistoryStore(database, events),
    },
    {
      provide: SAMPLE_STORE,
      inject: [Database],
      useFactory: (database: Database) => new PostgresSampleStore(database),
    },
    {
      provide: RETENTION_STORE,
      inject: [Database],
      useFactory: (database: Database) => new PostgresRetentionStore(database),
    },
  ],
  exports: [EVENT_STORE, HISTORY_STORE, SAMPLE_STORE, STORED_INDEX, RETENTION_STORE],
})
export class StorageModule implements OnApplicationShutdown {
  constructor(@Inject(Database) private readonly database: Database) {}

  onApplicationShutdown(): Promise<void> {
    return this.database.close();
  }
}
