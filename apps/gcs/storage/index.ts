import { Database, type DatabaseOptions } from '#event-store';
import { LogChunkRow, WorkdirPartRow, WorkdirRow } from './entities.js';
import { AddRetention } from './migrations/add-retention.js';
import { CreateLogsAndWorkdirs } from './migrations/create-logs-and-workdirs.js';

export * from './log-store.js';
export * from './retention-store.js';
export * from './workdir-store.js';

export function gcsDatabase(options: Pick<DatabaseOptions, 'url' | 'ca' | 'log'>): Database {
  return new Database({
    ...options,
    entities: [LogChunkRow, WorkdirRow, WorkdirPartRow],
    migrations: [CreateLogsAndWorkdirs, AddRetention],
  });
}
