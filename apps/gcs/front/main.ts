import { parentPort, workerData, type MessagePort } from 'node:worker_threads';
import { DatabaseServer } from '#event-store';
import { randomId, systemClock } from '#runtime';
import { busOf, createLog } from '#service';
import { asRefusal } from '../bytes/byte-service.js';
import { readPart } from '../bytes/object-parts.js';
import type { Settings } from '../settings.js';
import { PostgresBlobStore, withCache, withEarlier, type Sql } from '../storage/blob-store.js';
import { FileStore } from '../storage/file-store.js';
import { LedgerArchive } from '../storage/ledger-archive.js';
import { LedgerSealer } from '../storage/ledger-sealer.js';
import type { S3BlobStore } from '../storage/s3-blob-store.js';
import { linkThreads, type CoreCalls, type FrontCalls } from './calls.js';
import { Front } from './front.js';

const POOL = { connections: 6, timeoutMs: 20_000 };

/** The client is large, so it is loaded only where it is used. */
async function openS3(settings: Settings): Promise<S3BlobStore | undefined> {
  const { BERTH_S3_URL: url, BERTH_S3_ENDPOINT: endpoint, BERTH_S3_REGION: region } = settings;
  if (url === undefined) return undefined;
  const { BERTH_S3_ACCESS_KEY: accessKeyId, BERTH_S3_SECRET_KEY: secretAccessKey } = settings;
  const credentials = accessKeyId && secretAccessKey ? { accessKeyId, secretAccessKey } : undefined;
  const { S3BlobStore } = await import('../storage/s3-blob-store.js');
  return new S3BlobStore({ url, endpoint, region, credentials });
}

const settings = workerData as Settings;
const log = createLog('gcs');
log.level = settings.BERTH_LOG_LEVEL;
const host = { clock: systemClock, log, randomId };
const server = new DatabaseServer({ url: settings.BERTH_DATABASE_URL, ca: settings.BERTH_TLS_CA });
const pool = server.pool(POOL);
const sql: Sql = {
  query: async <Row extends object>(text: string, values: unknown[]) =>
    (await server.run<Row>(pool, { text, values })).rows,
};
const [postgres, s3] = [new PostgresBlobStore(sql), await openS3(settings)];
const uncached = s3 ? withEarlier(s3, postgres) : postgres;
const blobs = withCache(uncached);
const archive = new LedgerArchive(sql, uncached);
const bus = busOf(host, 'gcs-front', settings);
bus.start();

const core = linkThreads<CoreCalls, FrontCalls>(parentPort as MessagePort, {
  s3Refusal: async () => s3?.refusal(),
  listen: (options) =>
    front.listen(options).catch(({ code, message }: NodeJS.ErrnoException) => ({ code, message })),
  termBegan: (position) => front.termBegan(position),
  committed: (news) => front.committed(news),
  termEnded: () => front.termEnded(),
  readPart: (key) =>
    readPart(new FileStore(sql, blobs), key).catch((err: unknown) => asRefusal(host, 'apply', err).toJSON()),
  readArchive: (range) =>
    archive.read(range).catch((err: unknown) => asRefusal(host, 'archive', err).toJSON()),
  async close() {
    front.close();
    await Promise.all([bus.close(), pool.end()]);
  },
});
const limits = {
  outputBytes: settings.BERTH_OUTPUT_LIMIT,
  inputBytes: settings.BERTH_INPUT_LIMIT,
  resultsBytes: settings.BERTH_RESULTS_LIMIT,
};
const front: Front = new Front(
  { host, sql, blobs, core, limits, serviceToken: settings.BERTH_SERVICE_TOKEN },
  bus,
  { host, sealer: new LedgerSealer(sql), archive, archiveAfterMs: settings.BERTH_ARCHIVE_AFTER },
);
