import { Inject, Module, type OnApplicationShutdown } from '@nestjs/common';
import { Database, PostgresEventStore } from '#event-store';
import type { Host } from '#runtime';
import { HOST, SETTINGS } from '#service';
import type { Settings } from './settings.js';

export const EVENT_STORE = Symbol('event store');

@Module({
  providers: [
    {
      provide: Database,
      inject: [SETTINGS, HOST],
      useFactory: ({ BERTH_DATABASE_URL: url, BERTH_TLS_CA: ca }: Settings, { log }: Host) =>
        new Database({ url, ca, log }),
    },
    {
      provide: EVENT_STORE,
      inject: [Database],
      useFactory: (database: Database) => new PostgresEventStore(database),
    },
  ],
  exports: [EVENT_STORE],
})
export class StorageModule implements OnApplicationShutdown {
  constructor(@Inject(Database) private readonly database: Database) {}

  onApplicationShutdown(): Promise<void> {
    return this.database.close();
  }
}
