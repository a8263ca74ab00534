import type { Checked, LogChunk, NodeReport, WorkerMessage, WorkerView } from '#contracts';
import { afterKeepalive } from '#domain/admission';
import { standingOf, type Attempt, type Cluster } from '#domain/cluster';
import { Courier } from './courier.js';
import type { Link } from './link.js';
import type { GatewayPorts } from './ports.js';

const REPORT_BYTES = 400;
const BATCH_BYTES = 512 * 1024;
const FETCH_BYTES = 512 * 1024;
/** Far more than a worker that waits for acknowledgements has outstanding. */
const MAX_BACKLOG_BYTES = 64 * 2 ** 20;
/** A view is published again after this long, which mends a lost message or stream. */
const REPUBLISH_MS = 30_000;

function differs(before: WorkerView, after: WorkerView): boolean {
  if ((before.holding === 0) !== (after.holding === 0)) return true;
  const [was, is] = [before.freeBytes ?? -1, after.freeBytes ?? -1];
  return Math.abs(is - was) > Math.max(was, is) / 32;
}

/** Passes on what registered workers say: reports and output to gcs, views to the bus. */
export class Uplink {
  private readonly reports: Courier<NodeReport>;
  private readonly logs: Courier<Checked<'logs.append'>['chunks'][number]>;

  constructor(
    private readonly ports: GatewayPorts,
    private readonly cluster: () => Cluster,
  ) {
    const { host, gcs } = ports;
    this.reports = new Courier(host, BATCH_BYTES, (reports) => gcs.call('node.report', { reports }));
    this.logs = new Courier(host, BATCH_BYTES, (chunks) => gcs.call('logs.append', { chunks }));
  }

  stop(): void {
    this.reports.stop();
    this.logs.stop();
  }

  take(link: Link, message: Exclude<WorkerMessage, { type: 'hello' }>): void {
    switch (message.type) {
      case 'view':
        return this.takeView(link, {
          version: message.version,
          freeBytes: message.freeBytes,
          holding: message.holding,
        });
      case 'reports':
        for (const report of message.reports) {
          if (!link.takes(report)) continue;
          const textBytes = report.kind === 'ended' ? 6 * (report.message?.length ?? 0) : 0;
          this.report(
            link,
            { kind: 'attempt', ...link.from, viewVersion: link.view?.version ?? 0, report },
            textBytes,
            () => link.delivered(report),
          );
        }
        return;
      case 'log':
        return this.takeLog(link, message);
      case 'fetch':
        return void this.fetch(link, message.attempt, message.offset);
      case 'drain':
        return this.report(link, {
          kind: 'drain',
          ...link.from,
          reason: message.reason,
          deadlineMs: message.deadlineMs,
        });
      case 'goodbye':
        return this.report(link, { kind: 'goodbye', ...link.from });
    }
  }

  /** Without a link, the connection has closed. */
  reportUnanswered(from: Link['from'], attempt: string, link?: Link): void {
    this.reports.add({
      item: { kind: 'unacknowledged', ...from, viewVersion: link?.view?.version ?? 0, attempt },
      sizeBytes: REPORT_BYTES,
    });
  }

  /** gcs hears only of a keepalive that would change something, so an idle cluster costs it nothing. */
  offerKeepalive(link: Link): void {
    const { view, node, connection } = link;
    if (view && view !== link.outdated && afterKeepalive(standingOf(node), connection, view))
      this.report(link, { kind: 'keepalive', ...link.from, view });
  }

  private takeView(link: Link, view: WorkerView): void {
    link.peer.send({ type: 'heard' });
    if (view.version <= (link.view?.version ?? 0)) return;
    link.view = view;
    this.offerKeepalive(link);
    const atMs = this.ports.host.clock.elapsedMs();
    if (link.published && !differs(link.published.view, view) && atMs - link.published.atMs < REPUBLISH_MS)
      return;
    link.published = { view, atMs };
    this.ports.publishView({ ...view, ...link.from });
  }

  private takeLog(link: Link, { attempt: id, index, stream, data }: LogChunk): void {
    const acknowledge = (): void => link.peer.send({ type: 'logged', attempt: id, index });
    const attempt = this.attemptOn(link, id);
    if (!attempt) return acknowledge();
    const { job, task, number } = attempt.placed;
    this.carry(
      link,
      this.logs,
      { job, task, number, attempt: id, index, stream, data },
      data.length + REPORT_BYTES,
      acknowledge,
    );
  }

  /** A worker that gets no answer asks again. */
  private async fetch(link: Link, attempt: string, offset: number): Promise<void> {
    const digest = this.attemptOn(link, attempt)?.job.spec.workdir;
    if (!digest || link.backlogBytes + FETCH_BYTES > MAX_BACKLOG_BYTES / 2) return;
    link.backlogBytes += FETCH_BYTES;
    const answer = await this.ports.gcs.call('workdir.read', { digest, offset }).catch(() => undefined);
    link.backlogBytes -= FETCH_BYTES;
    if (answer) link.peer.send({ type: 'fetched', attempt, digest, offset, ...answer.result });
  }

  private attemptOn(link: Link, id: string): Attempt | undefined {
    const attempt = this.cluster().attempts.get(id);
    return attempt?.node === link.node ? attempt : undefined;
  }

  private report(link: Link, report: NodeReport, textBytes = 0, delivered?: () => void): void {
    this.carry(link, this.reports, report, REPORT_BYTES + link.node.name.length + textBytes, delivered);
  }

  /** Hanging up loses nothing: a worker says again on its next connection whatever was not acknowledged. */
  private carry<T>(
    link: Link,
    courier: Courier<T>,
    item: T,
    sizeBytes: number,
    delivered?: () => void,
  ): void {
    if (link.backlogBytes > MAX_BACKLOG_BYTES) return link.peer.hangUp(true);
    link.backlogBytes += sizeBytes;
    const settle = (taken: boolean): void => {
      link.backlogBytes -= sizeBytes;
      if (taken) delivered?.();
      else link.peer.hangUp(true);
    };
    courier.add({ item, sizeBytes, settle });
  }
}
