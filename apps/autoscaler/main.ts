import { Relay, type Publication } from '#bus';
import { BerthError, scalingSubject, type ScalingFact } from '#contracts';
import { Database, PostgresEventStore } from '#event-store';
import { runService } from '#service';
import { AdviceController, CURRENT_ADVISOR } from './advice.controller.js';
import { Autoscaler, type Advisor } from './core/index.js';
import { configureProviders } from './providers/configure.js';
import { autoscalerSettings } from './settings.js';

const PUBLICATION: Publication = {
  kind: 'scaling',
  source: '/berth/autoscaler',
  subjectOf: (event) => scalingSubject(event as ScalingFact),
};

await runService(
  'autoscaler',
  autoscalerSettings,
  ({ settings, host, bus, gcs, follow, requests, metrics }) => {
    const providers = configureProviders(settings, process.env);
    const database = new Database({ url: settings.BERTH_DATABASE_URL, ca: settings.BERTH_TLS_CA });
    const store = new PostgresEventStore(database);
    let current: Advisor | undefined;
    const autoscaler = new Autoscaler({
      host,
      settings: {
        serviceToken: settings.BERTH_SERVICE_TOKEN,
        launchesInFlight: settings.BERTH_LAUNCHES_IN_FLIGHT,
      },
      gcs,
      follow,
      store,
      providers,
      termBegan(head, advisor, ended) {
        current = advisor;
        ended.addEventListener('abort', () => (current = undefined));
        requests.lead(ended);
        const relay = new Relay(bus, { ...PUBLICATION, store }, head.position, ended);
        return {
          committed(entries, events) {
            relay.committed(entries);
            for (const { type, data } of events) host.log.info({ ...data, spec: undefined }, type);
          },
        };
      },
    });
    const currentAdvisor = (): Advisor => {
      if (!current) throw new BerthError('unavailable', 'this autoscaler does not lead');
      return current;
    };

    const prices = (): number[] =>
      [...(autoscaler.fleet?.instances.values() ?? [])].map(({ spec }) => spec.pricePerHour);
    metrics.gauge('berth_leading', '1 while this process leads.', () => Number(current !== undefined));
    metrics.gauge('berth_instances', 'Instances that are not terminated.', () => prices().length);
    metrics.gauge('berth_cost_per_hour', 'Their price an hour.', () =>
      prices().reduce((sum, price) => sum + price, 0),
    );

    return {
      controllers: [AdviceController],
      providers: [{ provide: CURRENT_ADVISOR, useValue: currentAdvisor }],
      start: () => autoscaler.start(),
      // A standby is ready too.
      ready: () =>
        store.findSnapshot().then(
          () => true,
          () => false,
        ),
      async stop() {
        await autoscaler.stop();
        await database.close();
      },
    };
  },
);
