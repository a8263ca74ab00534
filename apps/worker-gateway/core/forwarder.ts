import type { AttemptReport, LogChunk, NodeReport, WorkerMessage, WorkerView } from '#contracts';
import { afterKeepalive } from '#domain/admission';
import { workerStateOf } from '#domain/cluster';
import { BatchQueue } from './batch-queue.js';
import type { NodeConnection } from './node-connection.js';
import type { GatewayPorts } from './ports.js';
import { appendLogs, fetchWorkdir, noteOmission, withLosses, type LogOf } from './protocol-1.js';

/** The most that a report or a chunk takes as JSON, without its node's name and its text. */
const OVERHEAD_BYTES = 700;
const ESCAPED_CHARACTER_BYTES = 6;
const FETCH_BYTES = 512 * 1024;
/** Far more than a worker that waits for acknowledgements has outstanding. */
const MAX_BACKLOG_BYTES = 64 * 2 ** 20;
/** A view is published again after this long, which mends a lost message or stream. */
const REPUBLISH_MS = 30_000;

type ViewMessage = Extract<WorkerMessage, { type: 'view' }>;

function differs(before: WorkerView, after: WorkerView): boolean {
  if ((before.holding === 0) !== (after.holding === 0)) return true;
  const [was, is] = [before.freeBytes ?? -1, after.freeBytes ?? -1];
  return Math.abs(is - was) > Math.max(was, is) / 32;
}

/** Passes on what registered workers say: reports to gcs, views to the bus. */
export class Forwarder {
  private readonly reports: BatchQueue<NodeReport>;
  private readonly logs: BatchQueue<LogOf>;

  constructor(private readonly ports: GatewayPorts) {
    this.reports = new BatchQueue(ports.host, (reports) => ports.gcs.call('node.report', { reports }));
    this.logs = new BatchQueue(ports.host, (logs) => appendLogs(ports, logs));
  }

  stop(): void {
    this.reports.stop();
    this.logs.stop();
  }

  forward(connection: NodeConnection, message: Exclude<WorkerMessage, { type: 'hello' }>): void {
    switch (message.type) {
      case 'view':
        return this.forwardView(connection, message);
      case 'reports':
        return message.reports.forEach((report) => this.forwardReport(connection, report));
      case 'measured':
        return connection.measurements.answered(message.request, message.readings);
      case 'log':
        return this.forwardLog(connection, message);
      case 'fetch':
        return void this.fetch(connection, message.attempt, message.offset);
      case 'drain': {
        const { reason, deadlineMs } = message;
        return this.report(connection, { kind: 'drain', ...connection.from, reason, deadlineMs });
      }
      case 'health':
        return this.report(connection, { kind: 'health', ...connection.from, problem: message.problem });
      case 'goodbye':
        return this.report(connection, { kind: 'goodbye', ...connection.from });
    }
  }

  reportUnanswered(from: NodeConnection['from'], attempt: string, viewVersion = 0): void {
    this.reports.add({
      item: { kind: 'unacknowledged', ...from, viewVersion, attempt },
      sizeBytes: OVERHEAD_BYTES,
    });
  }

  reportNeverSent(from: NodeConnection['from'], attempt: string): void {
    this.reports.add({ item: { kind: 'never-sent', ...from, attempt }, sizeBytes: OVERHEAD_BYTES });
  }

  /** gcs hears only of a keepalive that would change something, so an idle cluster costs it nothing. */
  offerKeepalive(connection: NodeConnection): void {
    const { view, outdatedView, node, id } = connection;
    if (view && view !== outdatedView && afterKeepalive(workerStateOf(node), id, view))
      this.report(connection, { kind: 'keepalive', ...connection.from, view });
  }

  private forwardView(
    connection: NodeConnection,
    { version, freeBytes, holding, sentAtMs }: ViewMessage,
  ): void {
    connection.answerView(sentAtMs);
    if (version <= (connection.view?.version ?? 0)) return;
    const view = { version, freeBytes, holding };
    connection.view = view;
    this.offerKeepalive(connection);
    const { published } = connection;
    const atMs = this.ports.host.clock.elapsedMs();
    if (published && !differs(published.view, view) && atMs - published.atMs < REPUBLISH_MS) return;
    connection.published = { view, atMs };
    this.ports.publishView({ ...view, ...connection.from });
  }

  forwardReport(connection: NodeConnection, said: AttemptReport): void {
    const attempt = connection.attempt(said.attempt);
    if (!attempt || !connection.noteReport(said)) return;
    const report = connection.protocol === 1 ? withLosses(said, attempt) : said;
    const viewVersion = connection.view?.version ?? 0;
    const item = { kind: 'attempt', ...connection.from, viewVersion, report } as const;
    const { message = '', results = '' } = report.kind === 'ended' ? report : {};
    const textBytes = item.node.length + Buffer.byteLength(JSON.stringify([message, results]));
    this.enqueue(connection, this.reports, item, textBytes, () => connection.noteAccepted(report));
  }

  private forwardLog(connection: NodeConnection, { attempt, index, stream, data }: LogChunk): void {
    const acknowledge = (): void => connection.peer.send({ type: 'logged', attempt, index });
    const of = connection.attempt(attempt);
    if (!of) return acknowledge();
    const log = { of, attempt, index, stream, data };
    noteOmission(log);
    this.enqueue(connection, this.logs, log, data.length, acknowledge);
  }

  /** A worker that gets no answer asks again. */
  private async fetch(connection: NodeConnection, attempt: string, offset: number): Promise<void> {
    const of = connection.attempt(attempt);
    const digest = of?.job.spec.workdir;
    if (!digest || connection.backlogBytes + FETCH_BYTES > MAX_BACKLOG_BYTES / 2) return;
    connection.backlogBytes += FETCH_BYTES;
    const answer = await fetchWorkdir(this.ports, of, digest, offset);
    connection.backlogBytes -= FETCH_BYTES;
    if (answer) connection.peer.send(answer);
  }

  private report(connection: NodeConnection, report: NodeReport): void {
    const textLength = report.kind === 'health' ? (report.problem?.length ?? 0) : 0;
    this.enqueue(connection, this.reports, report, report.node.length + ESCAPED_CHARACTER_BYTES * textLength);
  }

  /** Disconnecting loses nothing: a worker says again on its next connection whatever was not acknowledged. */
  private enqueue<T>(
    connection: NodeConnection,
    queue: BatchQueue<T>,
    item: T,
    textBytes: number,
    onAccepted?: () => void,
  ): void {
    if (connection.backlogBytes > MAX_BACKLOG_BYTES) return connection.peer.disconnect('cluster');
    const sizeBytes = OVERHEAD_BYTES + textBytes;
    connection.backlogBytes += sizeBytes;
    const done = (accepted: boolean): void => {
      connection.backlogBytes -= sizeBytes;
      if (accepted) onAccepted?.();
      else connection.peer.disconnect('cluster');
    };
    queue.add({ item, sizeBytes, done });
  }
}
