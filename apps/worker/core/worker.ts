import { BerthError, type GatewayMessage } from '#contracts';
import { Attempts } from './attempts.js';
import { Connection } from './connection.js';
import { Departure, type DepartureReason } from './departure.js';
import { Downloads } from './downloads.js';
import type { WorkerPorts } from './ports.js';
import { Reports } from './reports.js';
import { Uploads } from './uploads.js';
import { Views } from './views.js';

const STOP_GRACE_MS = 2000;

/** The agent of one node. */
export class Worker {
  private readonly connection: Connection;
  private readonly reports: Reports;
  private readonly views: Views;
  private readonly uploads: Uploads;
  private readonly downloads: Downloads;
  private readonly attempts: Attempts;
  private readonly departure: Departure;
  private purging = false;
  private settle: ((refusal?: BerthError) => void) | undefined;

  constructor(private readonly ports: WorkerPorts) {
    const { host, machine, archives } = ports;
    const connection = (this.connection = new Connection(ports, {
      opened: () => this.greet(),
      message: (message) => this.receive(message),
      tick: () => this.tick(),
    }));
    this.reports = new Reports(host.clock, connection);
    this.views = new Views(
      host.clock,
      () => ({ freeBytes: machine.freeBytes(), holding: this.attempts.holding }),
      (view) => {
        // A view counts as newer than the declines that were sent before it.
        this.reports.flush();
        connection.send({ type: 'view', ...view });
      },
    );
    this.uploads = new Uploads(machine, connection, (id) => this.attempts.get(id)?.finishIfUploaded());
    this.downloads = new Downloads(host.clock, archives, connection);
    this.attempts = new Attempts(
      {
        ports,
        uploads: this.uploads,
        downloads: this.downloads,
        report: (report) => {
          this.reports.add(report);
          if (report.kind === 'declined') this.views.declined();
        },
      },
      (load) => this.changed(load),
    );
    this.departure = new Departure(host.clock, connection, this.attempts, () => this.leave());
  }

  /** Resolves when the worker has left: with the refusal, if the cluster will not have it. */
  run(): Promise<BerthError | undefined> {
    return new Promise((resolve) => {
      this.settle = resolve;
      this.attempts.recover();
      this.connection.open();
    });
  }

  /** Takes no more work, lets the rest finish until the deadline, and leaves. */
  drain(reason: DepartureReason, deadlineMs?: number): void {
    if (this.settle) this.departure.begin(reason, deadlineMs);
  }

  /** Stops its tasks now, and leaves. */
  stop(): void {
    if (this.settle) this.departure.begin('shutdown', STOP_GRACE_MS, STOP_GRACE_MS);
  }

  private greet(): void {
    const { settings, journal } = this.ports;
    const all = this.attempts.all();
    const over = new Set(all.filter(({ state }) => state === 'uploading' || state === 'finished'));
    this.purging = false;
    this.connection.send({
      type: 'hello',
      protocol: 1,
      token: settings.token,
      node: settings.node,
      journal: journal.id,
      generation: journal.nextGeneration(),
      offer: settings.offer,
      active: all.filter((attempt) => !over.has(attempt)).map(({ id }) => id),
      finished: [...over].map(({ id }) => id),
      seen: this.connection.seen,
      ...(this.attempts.shuttingDown && { shuttingDown: true }),
    });
  }

  private receive(message: GatewayMessage): void {
    switch (message.type) {
      case 'welcome':
        this.purging = false;
        this.departure.announce();
        this.uploads.resume();
        this.downloads.resume();
        this.attempts.replace(message.attempts);
        for (const { latest } of this.attempts.all()) if (latest) this.reports.add(latest);
        return this.views.restart();
      case 'change':
        for (const id of message.remove) this.attempts.remove(id);
        for (const assignment of message.put) this.attempts.put(assignment);
        return;
      case 'purge':
        for (const id of message.attempts) this.attempts.remove(id);
        this.purging = true;
        return this.changed(false);
      case 'refused':
        // Running tasks outlive even a control plane that has forgotten this node's token.
        if (message.retryable || this.attempts.all().some(({ state }) => state === 'running'))
          return this.connection.reopen(message.message);
        return this.leave(new BerthError(message.code, message.message));
      case 'probe':
        return this.views.send();
      case 'logged':
        return this.uploads.acknowledge(message.attempt, message.index);
      case 'fetched':
        return this.downloads.receive(message);
      case 'error':
        return this.ports.host.log.warn(
          { cause: message.message },
          'the gateway did not understand a message',
        );
      case 'heard':
    }
  }

  private tick(): void {
    this.views.send();
    this.uploads.tick();
    this.downloads.tick();
  }

  private changed(load: boolean): void {
    if (!this.settle) return;
    if (load) this.views.changed();
    if (this.purging && !this.attempts.anyDying) this.greet();
    this.departure.check();
  }

  private leave(refusal?: BerthError): void {
    this.reports.flush();
    this.connection.send({ type: 'goodbye' });
    this.connection.close();
    this.views.stop();
    this.departure.stop();
    this.settle?.(refusal);
    this.settle = undefined;
  }
}
