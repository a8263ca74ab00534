import { Database } from '#event-store';
import { LogChunkRow, WorkdirPartRow, WorkdirRow } from './entities.js';
import { AddRetention } from './migrations/add-retention.js';
import { CreateLogsAndWorkdirs } from './migrations/create-logs-and-workdirs.js';

export * from './log-store.js';
export * from './retention-store.js';
export * from './workdir-store.js';

export function gcsDatabase(url: string, ca?: string): Database {
  return new Database({
    url,
    ca,
    entities: [LogChunkRow, WorkdirRow, WorkdirPartRow],
    migrations: [CreateLogsAndWorkdirs, AddRetention],
  });
}
