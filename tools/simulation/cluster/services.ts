import { assertOk, BerthError, type LedgerEntry, type NodeView, type Request, type Result } from '#contracts';
import { allocate } from '#domain/devices/allocator';
import { Follower, type GcsLink, type LedgerListener, type LedgerProgress } from '#runtime';
import { Autoscaler, type Provider } from '../../../apps/autoscaler/core/index.js';
import { Gcs, type CoreOperation, type GcsSettings } from '../../../apps/gcs/core/index.js';
import { Scheduler } from '../../../apps/scheduler/core/index.js';
import { Gateway } from '../../../apps/worker-gateway/core/index.js';
import { Requests, Subject, type Responder } from '../world/bus.js';
import { Database } from '../world/database.js';
import type { Process } from '../world/process.js';
import { Sockets } from '../world/sockets.js';
import type { World } from '../world/world.js';
import { GATEWAY_SETTINGS, GCS_SETTINGS, SCHEDULER_SETTINGS, SERVICE_TOKEN } from './settings.js';
import { TABLES } from './tables.js';

/** Wires each service's core to the simulated world, as its `main.ts` does to the real one. */
export class Services {
  readonly ledger: Database;
  readonly fleet: Database;
  readonly requests: Requests;
  readonly sockets: Sockets;
  readonly events: Subject<LedgerEntry[]>;
  private readonly views: Subject<NodeView>;
  private readonly latestViews = new Map<string, NodeView>();
  private readonly gatewaysAlive: Subject<string>;

  constructor(world: World) {
    this.ledger = new Database(world, 'ledger');
    this.fleet = new Database(world, 'fleet');
    this.requests = new Requests(world);
    this.sockets = new Sockets(world);
    this.events = new Subject(world);
    this.views = new Subject(world);
    this.gatewaysAlive = new Subject(world);
  }

  gcs(
    process: Process,
    watch: (handle: Responder['handle']) => Responder['handle'],
    settings?: Partial<GcsSettings>,
  ): Gcs {
    const handle = watch((name, request) => gcs.handle(name as CoreOperation, request));
    const gcs: Gcs = new Gcs({
      host: process.host,
      settings: { ...GCS_SETTINGS, ...settings },
      store: this.ledger.storeFor(process),
      history: this.ledger.historyFor(process),
      samples: this.ledger.samplesFor(process),
      stored: {
        hasFile: () => Promise.resolve(true),
        usage: () => Promise.reject(new Error('the simulation has no disk')),
        hadInput: () => Promise.resolve(new Map()),
        parameters: (digest) => Promise.resolve(TABLES.get(digest)),
        gaps: () => Promise.resolve([]),
      },
      advise: () => Promise.resolve(undefined),
      termBegan: (_head, ended) => {
        this.requests.serve({ process, handle }, ended);
        return { committed: (entries) => this.events.publish(process, entries) };
      },
    });
    gcs.start();
    return gcs;
  }

  scheduler(process: Process): Scheduler {
    const scheduler = new Scheduler({
      ...this.portsOf(process, 'scheduler'),
      settings: SCHEDULER_SETTINGS,
      search: (problem) => ({
        result: new Promise((resolve) => process.after(5, () => resolve(allocate(problem)))),
        stop: () => undefined,
      }),
    });
    scheduler.start();
    for (const view of this.latestViews.values()) scheduler.view(view);
    this.views.subscribe(process, (view) => scheduler.view(view));
    return scheduler;
  }

  gateway(process: Process): Gateway {
    const gateway = new Gateway({
      ...this.portsOf(process, 'worker-gateway'),
      settings: GATEWAY_SETTINGS,
      serviceToken: SERVICE_TOKEN,
      bytes: (name) => Promise.reject(new BerthError('invalid', `${name} is not simulated in a gateway`)),
      publishView: (view) => {
        this.latestViews.set(view.node, view);
        this.views.publish(process, view);
      },
      announce: (id) => this.gatewaysAlive.publish(process, id),
    });
    gateway.start();
    this.gatewaysAlive.subscribe(process, (id) => gateway.heardGateway(id));
    this.sockets.listen(process, (socket) => gateway.accept(socket));
    return gateway;
  }

  autoscaler(process: Process, provider: Provider): Autoscaler {
    const autoscaler = new Autoscaler({
      ...this.portsOf(process, 'autoscaler'),
      settings: { serviceToken: SERVICE_TOKEN, snapshotEvery: 5 },
      store: this.fleet.storeFor(process),
      providers: new Map([['cloud', provider]]),
      termBegan: () => () => undefined,
    });
    autoscaler.start();
    return autoscaler;
  }

  private portsOf(
    process: Process,
    service: Request['service'],
  ): Pick<Process, 'host'> & {
    gcs: GcsLink;
    follow(listener: LedgerListener, ended?: AbortSignal): LedgerProgress;
  } {
    const gcs: GcsLink = {
      call: async (name, input, options) => {
        const request = { token: SERVICE_TOKEN, service, key: options?.key, input };
        const reply = await this.requests.ask(process, name, request);
        assertOk(reply);
        return { result: reply.result as Result<typeof name>, position: reply.position };
      },
    };
    const follow = (listener: LedgerListener, ended?: AbortSignal): LedgerProgress => {
      const follower = new Follower(process.host, gcs, listener);
      if (ended?.aborted) return follower;
      this.events.subscribe(process, (entries) => follower.offer(entries), ended);
      ended?.addEventListener('abort', () => follower.stop());
      follower.start();
      return follower;
    };
    return { host: process.host, gcs, follow };
  }
}
