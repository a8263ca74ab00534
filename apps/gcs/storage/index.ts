import { Database, type DatabaseOptions } from '#event-store';
import { AddFileLayout } from './migrations/add-file-layout.js';
import { AddGivenInput } from './migrations/add-given-input.js';
import { AddLedgerArchive } from './migrations/add-ledger-archive.js';
import { AddRetention } from './migrations/add-retention.js';
import { CreateBlobStore } from './migrations/create-blob-store.js';
import { CreateHistory } from './migrations/create-history.js';
import { CreateLogsAndWorkdirs } from './migrations/create-logs-and-workdirs.js';
import { CreateSamples } from './migrations/create-samples.js';

export function gcsDatabase(options: Pick<DatabaseOptions, 'url' | 'ca' | 'log'>): Database {
  return new Database({
    ...options,
    migrations: [
      CreateLogsAndWorkdirs,
      AddRetention,
      CreateBlobStore,
      AddFileLayout,
      AddGivenInput,
      AddLedgerArchive,
      CreateHistory,
      CreateSamples,
    ],
  });
}
