import { announceLeader, keepStream, LEDGER_PUBLICATION, Relay, serveTeamConsumers } from '#bus';
import type { Cursor } from '#contracts';
import { PostgresEventStore } from '#event-store';
import { runService } from '#service';
import { busAdviser } from './adviser.js';
import { BusController } from './api/bus.controller.js';
import { DashboardController } from './api/dashboard.controller.js';
import { Dispatcher } from './api/dispatcher.js';
import { HttpController } from './api/http.controller.js';
import { WorkdirController } from './api/workdir.controller.js';
import { Gcs } from './core/index.js';
import { gcsSettings } from './settings.js';
import {
  gcsDatabase,
  PostgresLogStore,
  PostgresRetentionStore,
  PostgresWorkdirStore,
} from './storage/index.js';

await runService('gcs', gcsSettings, ({ settings, host, bus, gcs: leader, requests, metrics }) => {
  const database = gcsDatabase(settings.BERTH_DATABASE_URL, settings.BERTH_TLS_CA);
  const store = new PostgresEventStore(database);
  const workdirs = new PostgresWorkdirStore(database);
  let relay: Relay | undefined;

  /** The stream can be the only witness of a restore. Asking as a follower would has gcs record it. */
  const diverged = async (after: Cursor): Promise<void> => {
    const reply = await core.handle('ledger.read', { token: settings.BERTH_SERVICE_TOKEN, input: { after } });
    if (!reply.ok && reply.error.retryable) throw new Error(reply.error.message);
  };

  const core: Gcs = new Gcs({
    host,
    settings: {
      adminToken: settings.BERTH_ADMIN_TOKEN,
      serviceToken: settings.BERTH_SERVICE_TOKEN,
      memoryLadderBytes: settings.BERTH_MEMORY_LADDER,
      yieldAfterMs: settings.BERTH_YIELD_AFTER,
      admitWithinMs: settings.BERTH_ADMIT_WITHIN,
      backlogBytes: settings.BERTH_BACKLOG_LIMIT,
      requestsPerSecond: settings.BERTH_REQUESTS_PER_SECOND,
      retentionMs: settings.BERTH_RETENTION,
      snapshotEvery: settings.BERTH_SNAPSHOT_EVERY,
    },
    store,
    logs: new PostgresLogStore(database),
    workdirs,
    retention: new PostgresRetentionStore(database),
    advise: busAdviser(bus),
    termBegan(head, ended) {
      requests.lead(ended);
      for (const cancel of [announceLeader(bus), keepStream(bus, 'views'), serveTeamConsumers(bus)])
        ended.addEventListener('abort', cancel);
      return (relay = new Relay(bus, { ...LEDGER_PUBLICATION, store, diverged }, head.position, ended));
    },
  });
  const dispatcher = new Dispatcher(core, (name, request) => leader.send(name, request));

  metrics.gauge('berth_gcs_leading', '1 while this process leads.', () => Number(core.leading));
  metrics.gauge('berth_ledger_position', 'The last event that was committed.', () => core.stats().position);
  metrics.gauge(
    'berth_gcs_queued_requests',
    'Requests that wait for their answer.',
    () => core.stats().queued,
  );
  metrics.gauge(
    'berth_relay_position',
    'The last event that reached JetStream.',
    () => relay?.published ?? 0,
  );
  metrics.counter('berth_gcs_requests_total', 'Requests answered.', () => dispatcher.totals.requests);
  metrics.counter('berth_gcs_refusals_total', 'Requests refused.', () => dispatcher.totals.refusals);

  return {
    controllers: [BusController, DashboardController, HttpController, WorkdirController],
    providers: [
      { provide: Dispatcher, useValue: dispatcher },
      { provide: PostgresWorkdirStore, useValue: workdirs },
    ],
    start: () => core.start(),
    // A standby is ready when there is a leader to pass requests on to.
    ready: () =>
      core.leading ||
      leader.call('ledger.snapshot', {}, { timeoutMs: 1000 }).then(
        () => true,
        () => false,
      ),
    async stop() {
      await core.stop();
      await database.close();
    },
  };
});
