import { once } from 'node:events';
import { createServer, type RequestListener, type Server } from 'node:http';
import { createServer as createTlsServer } from 'node:https';
import type { AddressInfo } from 'node:net';
import { NatsGcsLink, serveBytes, serveRequests, type Bus } from '#bus';
import {
  byteOperationOf,
  clientByteOperations,
  parse,
  request as envelope,
  resultOf,
  subjectOf,
  type ByteAnswer,
  type ByteName,
  type ByteRequest,
  type Reply,
  type Request,
} from '#contracts';
import type { Cancel } from '#runtime';
import { RECEIVE_TIMEOUT_MS, type ListenOptions } from '#service';
import { ByteService, type BytePorts, type LedgerNews } from '../bytes/byte-service.js';
import { FileStore } from '../storage/file-store.js';
import { LedgerCompactor, type CompactorPorts } from '../storage/ledger-compactor.js';
import type { CoreCalls } from './calls.js';
import { Routes } from './routes.js';

/** Longer than a proxy keeps an idle connection, so that it never sends on one that is closing. */
const KEEP_ALIVE_MS = 72_000;

/**
 * The thread of gcs that owns its port. It ends TLS, serves bytes, and passes commands and queries to the thread that
 * decides. The other way round would need a second port, since a TLS connection cannot be handed to another thread.
 */
export class Front {
  private readonly leader: NatsGcsLink;
  private readonly routes: Routes;
  private server: Server | undefined;
  private term: { service: ByteService; compactor: LedgerCompactor; subscriptions: Cancel[] } | undefined;

  constructor(
    private readonly ports: BytePorts & { core: CoreCalls },
    private readonly bus: Bus,
    private readonly compaction: CompactorPorts,
  ) {
    this.leader = new NatsGcsLink(bus, {});
    this.routes = new Routes({
      host: ports.host,
      core: ports.core,
      files: new FileStore(ports.sql, ports.blobs),
      bytes: (name, request, body) => this.bytes(name, request, body),
      logs: (request) => this.logs(request),
    });
  }

  async listen({ host, port, tls }: ListenOptions): Promise<AddressInfo> {
    const options = { requestTimeout: RECEIVE_TIMEOUT_MS, keepAliveTimeout: KEEP_ALIVE_MS };
    const serve: RequestListener = (request, response) => void this.routes.serve(request, response);
    this.server = tls ? createTlsServer({ ...options, ...tls }, serve) : createServer(options, serve);
    await once(this.server.listen(port, host), 'listening');
    return this.server.address() as AddressInfo;
  }

  termBegan(position: number): void {
    const service = new ByteService(this.ports, position);
    const subscriptions = [
      serveBytes(this.bus, (name, request, body) => service.handle(name, request, body)),
      serveRequests(this.bus, subjectOf('job.logs'), (request) => service.logs(request)),
    ];
    const compactor = new LedgerCompactor(this.compaction);
    compactor.start();
    this.term = { service, compactor, subscriptions };
  }

  committed(news: LedgerNews): void {
    this.term?.service.committed(news);
  }

  termEnded(): void {
    for (const cancel of this.term?.subscriptions ?? []) cancel();
    this.term?.service.stop();
    this.term?.compactor.stop();
    this.term = undefined;
  }

  close(): void {
    this.termEnded();
    this.server?.close();
    this.server?.closeAllConnections();
  }

  /** What a standby passes on is checked first, since input that nests too deeply cannot be written out again. */
  private async bytes(typed: string, request: ByteRequest, body: Uint8Array): Promise<ByteAnswer<ByteName>> {
    if (this.term) return this.term.service.handle(typed, request, body);
    parse(envelope, request);
    return this.leader.bytes(byteOperationOf(clientByteOperations, typed), request, body);
  }

  private async logs(request: Request): Promise<Reply> {
    if (this.term) return this.term.service.logs(request);
    const reply = await this.leader.send('job.logs', parse(envelope, request));
    return { ...reply, result: resultOf(reply) } as Reply;
  }
}
