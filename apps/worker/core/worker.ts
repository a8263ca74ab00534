import {
  BerthError,
  formatProtocols,
  WORKER_PROTOCOLS,
  type GatewayMessage,
  type NodeOffer,
} from '#contracts';
import { Connection } from './connection.js';
import { HealthMonitor } from './health-monitor.js';
import { Leases } from './leases.js';
import { OutputUploader } from './output-uploader.js';
import type { WorkerPorts } from './ports.js';
import { Reconciler } from './reconciler.js';
import { Reporter } from './reporter.js';
import { SelfDrain, type SelfDrainReason } from './self-drain.js';

const STOP_GRACE_MS = 2000;
/** Longer than the cluster takes to give up a silent node. */
const EARLIER_LIFE_MS = 60_000;

function unreadableHello(cause: string): BerthError {
  const remedy = `this worker speaks ${formatProtocols(WORKER_PROTOCOLS)}, so upgrade the cluster's services first`;
  return new BerthError('unsupported-protocol', `the gateway cannot read hello (${cause}); ${remedy}`);
}

/** Runs one node: the `Reconciler` follows the desired state that the `Connection` brings, and the `Reporter` answers. */
export class Worker {
  private readonly connection: Connection;
  private readonly reporter: Reporter;
  private readonly uploader: OutputUploader;
  private readonly reconciler: Reconciler;
  private readonly selfDrain: SelfDrain;
  private readonly leases: Leases;
  private readonly health: HealthMonitor | undefined;
  private purging = false;
  private hasDialed = false;
  private helloSentAtMs = -Infinity;
  /** When it was first refused for its name. */
  private nameTakenAtMs: number | undefined;
  private wasWelcomed = false;
  /** Why it drains, if it was not asked to. */
  private failure: BerthError | undefined;
  /** Present while it runs. */
  private resolveRun: ((failure?: BerthError) => void) | undefined;

  constructor(private readonly ports: WorkerPorts) {
    const { host, machine } = ports;
    const connection = new Connection(ports, {
      opened: () => this.sayHello(),
      message: (message) => this.receive(message),
      tick: () => this.reporter.sendView(),
      unreadable: (cause) => this.drainUnreadable(cause),
    });
    this.connection = connection;
    this.reporter = new Reporter(
      host.clock,
      connection,
      () => ({
        freeBytes: machine.freeBytes(),
        holding: this.reconciler.holding,
      }),
      () => machine.uptimeMs(),
    );
    this.leases = new Leases(ports, connection, {
      shortestLeaseMs: () => this.reconciler.shortestLeaseMs,
      sendView: () => this.reporter.sendView(),
    });
    this.health = ports.health && new HealthMonitor(host.clock, connection, ports.health);
    this.uploader = new OutputUploader(ports, {
      stored: () => this.selfDrain.progressed(),
      caughtUp: (id) => this.reconciler.get(id)?.finishIfUploaded(),
    });
    this.reconciler = new Reconciler(
      {
        ports,
        uploader: this.uploader,
        leases: this.leases,
        report: (report, hurry) => this.reporter.report(report, hurry),
        delivering: () => this.selfDrain.progressed(),
      },
      (holdingChanged) => this.attemptsChanged(holdingChanged),
    );
    this.selfDrain = new SelfDrain(host.clock, machine, connection, this.reconciler, () => this.leave());
  }

  /** Resolves when the worker has left: with the cause, if it cannot work with this cluster. */
  run(): Promise<BerthError | undefined> {
    return new Promise((resolve) => {
      this.resolveRun = resolve;
      this.reconciler.recover();
      if (this.health) void this.health.start().then(() => this.dial());
      else this.dial();
    });
  }

  get offer(): NodeOffer {
    return this.ports.settings.offer;
  }

  /** An offer travels only in `hello`. */
  changeOffer(offer: NodeOffer): void {
    this.ports.settings.offer = offer;
    if (this.resolveRun && this.hasDialed) this.connection.reopen('the offer has changed');
  }

  /** Takes no more work, lets the rest finish until the deadline, and leaves. */
  drain(reason: SelfDrainReason, deadlineMs?: number): void {
    if (this.resolveRun) this.selfDrain.begin(reason, deadlineMs);
  }

  /** Stops its tasks now, and leaves. */
  stop(): void {
    if (this.resolveRun) this.selfDrain.hurry(STOP_GRACE_MS);
  }

  private dial(): void {
    this.hasDialed = true;
    if (this.resolveRun) this.connection.open();
  }

  private sayHello(): void {
    const { settings, journal, machine } = this.ports;
    this.helloSentAtMs = machine.uptimeMs();
    const all = this.reconciler.all();
    this.purging = false;
    this.connection.send({
      type: 'hello',
      protocol: WORKER_PROTOCOLS,
      token: settings.token,
      node: settings.node,
      journal: journal.id,
      lock: settings.lock,
      generation: journal.nextGeneration(),
      offer: { ...settings.offer, queuesAhead: true },
      active: all.filter(({ isActive }) => isActive).map(({ id }) => id),
      finished: all.filter(({ isActive }) => !isActive).map(({ id }) => id),
      completed:
        journal.fromAnotherBoot && !this.wasWelcomed
          ? all.filter(({ isCompleted }) => isCompleted).map(({ id }) => id)
          : undefined,
      seen: this.connection.seen,
      shuttingDown: this.reconciler.shuttingDown,
      problem: this.health?.problemForHello(),
    });
  }

  private receive(message: GatewayMessage): void {
    const { connection, reconciler } = this;
    switch (message.type) {
      case 'welcome':
        this.purging = false;
        this.wasWelcomed = true;
        this.selfDrain.announce();
        this.health?.resume();
        reconciler.replace(message.attempts, message.later ?? [], this.helloSentAtMs);
        return this.reporter.resume(reconciler.all().flatMap(({ latest }) => latest ?? []));
      case 'change':
        return reconciler.change(message.put, message.remove);
      case 'purge':
        for (const id of message.attempts) reconciler.remove(id);
        this.purging = true;
        return this.attemptsChanged(false);
      case 'refused':
        if (message.retryable || (message.code === 'name-taken' && this.awaitsEarlierLife()))
          return connection.reopen(message.message);
        return this.leaveUnlessBusy(
          new BerthError(message.code, `the cluster refused this worker: ${message.message}`),
        );
      case 'error':
        if (!connection.welcomed) return this.leaveUnlessBusy(unreadableHello(message.message));
        return this.ports.host.log.warn({ cause: message.message }, 'the gateway could not read a message');
      case 'probe':
        return this.reporter.sendView();
      case 'tunnel':
        return this.ports.machine.openTunnel(message);
      case 'measure':
        return void this.measure(message.request, message.attempts);
      case 'heard':
        if (connection.welcomed && message.confirmedAtMs !== undefined)
          reconciler.confirm(message.confirmedAtMs);
    }
  }

  private async measure(request: number, attempts: string[]): Promise<void> {
    this.connection.send({ type: 'measured', request, readings: await this.ports.machine.measure(attempts) });
  }

  /** After a reboot, the worker that has its name may be its own earlier life, which the cluster will give up. */
  private awaitsEarlierLife(): boolean {
    const { host, journal } = this.ports;
    if (!journal.fromAnotherBoot || this.wasWelcomed) return false;
    this.nameTakenAtMs ??= host.clock.elapsedMs();
    return host.clock.elapsedMs() - this.nameTakenAtMs < EARLIER_LIFE_MS;
  }

  private attemptsChanged(holdingChanged: boolean): void {
    if (!this.resolveRun) return;
    if (holdingChanged) this.reporter.holdingChanged();
    if (this.purging && !this.reconciler.anyDying) this.sayHello();
    this.selfDrain.check();
  }

  /** Each new connection keeps the node alive for its running tasks, so it must not look able to take more. */
  private drainUnreadable(cause: string): void {
    this.failure = new BerthError('unreadable-message', cause);
    this.drain('shutdown');
    this.leaveUnlessBusy(this.failure);
  }

  /** Running tasks outlive even a cluster that will not have their worker. */
  private leaveUnlessBusy(failure: BerthError): void {
    if (this.reconciler.anyRunning) this.connection.reopen(failure.message, 'slowly');
    else this.leave(failure);
  }

  private leave(failure = this.failure): void {
    this.reporter.stop();
    this.leases.stop();
    this.health?.stop();
    this.uploader.stop();
    this.reconciler.stop();
    // The ledger takes a goodbye as proof that every process is gone, and gives up what the next start could deliver.
    const mayDeliverLater = this.reconciler.anyUploading && !this.selfDrain.isPreempted;
    if (!this.reconciler.anyRunning && !mayDeliverLater) this.connection.send({ type: 'goodbye' });
    this.connection.close();
    this.selfDrain.stop();
    this.resolveRun?.(failure);
    this.resolveRun = undefined;
  }
}
