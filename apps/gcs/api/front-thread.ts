import type { AddressInfo } from 'node:net';
import { Worker } from 'node:worker_threads';
import { Inject, Injectable } from '@nestjs/common';
import { HttpAdapterHost, ModuleRef } from '@nestjs/core';
import type { FastifyAdapter } from '@nestjs/platform-fastify';
import type { BirpcReturn } from 'birpc';
import { BerthError, type LedgerEvent } from '#contracts';
import type { ArchivedRange } from '#event-store';
import { SETTINGS, type ListenOptions } from '#service';
import type { LedgerNews } from '../bytes/byte-service.js';
import {
  linkThreads,
  type CoreCalls,
  type FrontCalls,
  type HttpAnswer,
  type PageRequest,
} from '../front/calls.js';
import type { Settings } from '../settings.js';
import { Dispatcher } from './dispatcher.js';

const PROGRAM = new URL('../../../programs/gcs-front.js', import.meta.url);

/** This thread's end of the front, which owns the port and serves bytes. An error there ends the process. */
@Injectable()
export class FrontThread {
  private readonly front: BirpcReturn<FrontCalls, CoreCalls>;

  constructor(
    @Inject(SETTINGS) settings: Settings,
    @Inject(ModuleRef) module: ModuleRef,
    @Inject(HttpAdapterHost) private readonly http: HttpAdapterHost<FastifyAdapter>,
  ) {
    // Looked up late, since the core is made from this object.
    const dispatcher = (): Dispatcher => module.get(Dispatcher);
    this.front = linkThreads<FrontCalls, CoreCalls>(new Worker(PROGRAM, { workerData: settings }), {
      api: (request) => dispatcher().api(request),
      whoami: (token) => dispatcher().whoami(token),
      jobAccess: (token, job) => dispatcher().jobAccess(token, job),
      endedAmong: (jobs) => dispatcher().endedAmong(jobs, settings.BERTH_SERVICE_TOKEN),
      page: (request) => this.page(request),
    });
  }

  async listen(options: ListenOptions): Promise<AddressInfo> {
    const refusal = await this.front.s3Refusal();
    if (refusal) throw new BerthError('invalid', `BERTH_S3_URL: the bucket cannot be used: ${refusal}`);
    const outcome = await this.front.listen(options);
    if ('message' in outcome) throw Object.assign(new Error(), outcome);
    return outcome;
  }

  lead(position: number, ended: AbortSignal): void {
    if (ended.aborted) return;
    void this.front.termBegan.asEvent(position);
    ended.addEventListener('abort', () => void this.front.termEnded.asEvent());
  }

  committed(events: LedgerEvent[]): void {
    const news: LedgerNews = {
      position: events.at(-1)?.position ?? 0,
      endedJobs: [],
      tunnels: [],
      tokenChanged: false,
    };
    for (const { type, data, actor } of events) {
      if (type === 'job.ended') news.endedJobs.push(data.job);
      else if (type === 'tunnel.opened') news.tunnels.push({ ...data, actor });
      else if (type === 'token.revoked' || type === 'token.bound' || type === 'token.unbound')
        news.tokenChanged = true;
    }
    if (news.endedJobs.length + news.tunnels.length > 0 || news.tokenChanged)
      void this.front.committed.asEvent(news);
  }

  async readPart(key: string): Promise<string | undefined> {
    const part = await this.front.readPart(key);
    if (typeof part === 'object') throw new BerthError(part.code, part.message);
    return part;
  }

  async readArchive({ blob, offset, bytes }: ArchivedRange): Promise<Uint8Array | undefined> {
    const data = await this.front.readArchive({ blob, offset, bytes });
    if (data && 'code' in data) throw new BerthError(data.code, data.message);
    return data;
  }

  close(): Promise<void> {
    return this.front.close();
  }

  private async page(request: PageRequest): Promise<HttpAnswer> {
    const { statusCode, headers, rawPayload } = await this.http.httpAdapter.inject(request);
    return { status: statusCode, headers, body: new Uint8Array(rawPayload) };
  }
}
