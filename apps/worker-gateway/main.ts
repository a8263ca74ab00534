import { SUBJECTS, subjectToken } from '#contracts';
import type { Cancel } from '#runtime';
import { runService } from '#service';
import { Gateway } from './core/index.js';
import { ALIVE_SUBJECT, GATEWAY, PeersController } from './peers.controller.js';
import { gatewaySettings } from './settings.js';
import { serveWorkers } from './worker-sockets.js';

await runService('worker-gateway', gatewaySettings, ({ settings, host, bus, gcs, follow, metrics }) => {
  const core = new Gateway({
    host,
    settings: {
      closedTimeoutMs: settings.BERTH_CLOSED_TIMEOUT,
      silenceTimeoutMs: settings.BERTH_SILENCE_TIMEOUT,
      ackTimeoutMs: settings.BERTH_ACK_TIMEOUT,
    },
    gcs,
    follow,
    publishView: (view) => bus.notify(`${SUBJECTS.views}.${subjectToken(view.node)}`, view),
    announce: (gateway) => bus.notify(ALIVE_SUBJECT, { gateway }),
  });
  metrics.gauge('berth_gateway_connections', 'Workers that are connected.', () => core.stats().connections);
  metrics.counter('berth_gateway_probes_total', 'Probes sent to silent workers.', () => core.stats().probes);

  let dropWorkers: Cancel | undefined;
  return {
    controllers: [PeersController],
    providers: [{ provide: GATEWAY, useValue: core }],
    start(http) {
      core.start();
      dropWorkers = serveWorkers(http, host, (socket) => core.accept(socket));
    },
    ready: () => core.ready,
    stop() {
      core.stop();
      dropWorkers?.();
    },
  };
});
