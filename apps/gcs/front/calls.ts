// What the two threads of gcs ask of each other. A refusal crosses as a `Reply`, since an error would lose its code.
import type { AddressInfo } from 'node:net';
import type { MessagePort, Worker } from 'node:worker_threads';
import { createBirpc, type BirpcReturn } from 'birpc';
import type { ErrorBody } from '#contracts';
import type { ArchivedRange } from '#event-store';
import type { ListenOptions } from '#service';
import type { CoreQuestions, LedgerNews } from '../bytes/byte-service.js';

export interface ApiRequest {
  family: 'commands' | 'queries';
  name: string;
  token: string;
  key: string | undefined;
  body: Uint8Array;
}

export interface PageRequest {
  method: 'GET' | 'HEAD';
  url: string;
  headers: { authorization?: string };
}

export interface HttpAnswer {
  status: number;
  headers: Record<string, string | string[] | number | undefined>;
  body: string | Uint8Array;
}

/** Served by the thread that decides. */
export interface CoreCalls extends CoreQuestions {
  /** Gives the reply as JSON. */
  api(request: ApiRequest): Promise<string | ErrorBody>;
  /** Health, metrics and the dashboard's files. */
  page(request: PageRequest): Promise<HttpAnswer>;
}

/** Served by the front. */
export interface FrontCalls {
  s3Refusal(): Promise<string | undefined>;
  listen(options: ListenOptions): Promise<AddressInfo | { code?: string; message: string }>;
  termBegan(position: number): void;
  committed(news: LedgerNews): void;
  termEnded(): void;
  readPart(key: string): Promise<string | undefined | ErrorBody>;
  readArchive(range: ArchivedRange): Promise<Uint8Array | undefined | ErrorBody>;
  close(): Promise<void>;
}

export function linkThreads<Remote extends object, Local extends object>(
  port: MessagePort | Worker,
  local: Local,
): BirpcReturn<Remote, Local> {
  return createBirpc<Remote, Local>(local, {
    post: (message) => port.postMessage(message),
    on: (listener) => port.on('message', listener),
    timeout: -1,
  });
}
