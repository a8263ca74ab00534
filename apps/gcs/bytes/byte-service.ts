import type { z } from 'zod';
import { notePassing } from '#client/node';
import {
  BerthError,
  byteOperationOf,
  clientByteOperations,
  NO_BYTES,
  operations,
  parse,
  request as envelope,
  resultOf,
  workerByteOperations,
  type ByteAnswer,
  type ByteName,
  type ByteRequest,
  type Reply,
  type Result,
} from '#contracts';
import { repeat, sha256Hex, type Cancel, type Host } from '#runtime';
import { Waiters } from '../core/ledger/waiters.js';
import { collectBlobs, type BlobStore, type Sql } from '../storage/blob-store.js';
import { FileStore } from '../storage/file-store.js';
import { InputStore } from '../storage/input-store.js';
import { OutputStore } from '../storage/output-store.js';
import { ParameterStore } from '../storage/parameter-store.js';
import { StagedBlobs } from '../storage/staged-blobs.js';
import { Access, type JobAccess } from './access.js';
import { clientHandlers, readLogs } from './client-handlers.js';
import type { ByteContext } from './context.js';
import { Input } from './input.js';
import { Output } from './output.js';
import { Tunnels, type OpenedTunnel } from './tunnels.js';
import { workerHandlers } from './worker-handlers.js';

const COLLECT_EVERY_MS = 2000;
const SWEEP_EVERY_MS = 10 * 60_000;

/** What one commit changed for bytes. */
export interface LedgerNews {
  position: number;
  endedJobs: string[];
  tunnels: OpenedTunnel[];
  /** One was revoked, bound or unbound. */
  tokenChanged: boolean;
}

/** What the thread that decides is asked. */
export interface CoreQuestions {
  whoami: ByteContext['whoami'];
  jobAccess(token: string, job: string): Promise<Reply<JobAccess>>;
  /** Those of the jobs that are not live. */
  endedAmong(jobs: string[]): Promise<string[]>;
}

export interface BytePorts {
  host: Host;
  sql: Sql;
  blobs: BlobStore;
  core: CoreQuestions;
  serviceToken: string;
  limits: { outputBytes: number; inputBytes: number; resultsBytes: number };
}

type Handler = (input: unknown, call: object) => Promise<{ result: unknown; body?: Uint8Array }>;

/** Serves the operations on bytes for one term of leading. Only one does so, which is how a writer finds its readers. */
export class ByteService {
  private readonly context: ByteContext;
  private readonly waiters: Waiters;
  private readonly staged: StagedBlobs;
  private readonly inputStore: InputStore;
  private readonly serviceDigest: string;
  private readonly timers: Cancel[];
  private stopped = false;

  constructor(
    private readonly ports: BytePorts,
    private position: number,
  ) {
    const { host, sql, blobs, core, limits } = ports;
    const waiters = new Waiters(host.clock);
    this.waiters = waiters;
    this.staged = new StagedBlobs(sql, blobs);
    this.inputStore = new InputStore(sql, blobs, this.staged);
    this.serviceDigest = sha256Hex(ports.serviceToken);
    const files = new FileStore(sql, blobs);
    this.context = {
      access: new Access((token, job) => core.jobAccess(token, job)),
      output: new Output(host.clock, new OutputStore(sql, blobs, this.staged), waiters, limits.outputBytes),
      input: new Input(this.inputStore, waiters, limits.inputBytes),
      tunnels: new Tunnels(host.clock, waiters),
      files,
      parameters: new ParameterStore(files),
      resultsLimitBytes: limits.resultsBytes,
      whoami: (token) => core.whoami(token),
    };
    const collect = (): Promise<void> => this.tidy(this.collect());
    const sweep = (): Promise<void> => this.tidy(this.sweep());
    this.timers = [repeat(host.clock, COLLECT_EVERY_MS, collect), repeat(host.clock, SWEEP_EVERY_MS, sweep)];
    void sweep();
  }

  stop(): void {
    this.stopped = true;
    for (const cancel of this.timers) cancel();
    this.waiters.wakeAll();
  }

  committed({ position, endedJobs, tunnels, tokenChanged }: LedgerNews): void {
    const { access, output, input } = this.context;
    this.position = position;
    if (tokenChanged) access.forgetAll();
    for (const tunnel of tunnels) this.context.tunnels.opened(tunnel);
    for (const job of endedJobs) {
      access.forget(job);
      output.jobEnded(job);
      if (input.jobEnded(job)) void this.tidy(this.inputStore.drop(job));
    }
  }

  async handle(
    typed: string,
    { token, input, worker }: ByteRequest,
    body: Uint8Array,
  ): Promise<ByteAnswer<ByteName>> {
    if (worker && sha256Hex(token) !== this.serviceDigest)
      throw new BerthError('forbidden', 'only a gateway may speak for a worker');
    const [catalogue, handlers] = worker
      ? [workerByteOperations, workerHandlers]
      : [clientByteOperations, clientHandlers];
    const name = byteOperationOf(catalogue, typed);
    const call = { ...this.context, token, worker, body };
    const { input: schema } = catalogue[name];
    const checked = worker ? parse(schema, input) : await this.check(token, schema, input);
    const answer = await this.guard(name, (handlers[name] as Handler)(checked, call));
    notePassing(body.length + (answer.body?.length ?? 0));
    return { body: NO_BYTES, ...answer } as ByteAnswer<ByteName>;
  }

  async logs(request: unknown): Promise<Reply<Result<'job.logs'>>> {
    const { token, input = {} } = parse(envelope, request);
    if (!token) throw new BerthError('unauthenticated', 'token: is required');
    const call = { ...this.context, token, body: NO_BYTES };
    const checked = await this.check(token, operations['job.logs'].input, input);
    const result = await this.guard('job.logs', readLogs(checked, call));
    return { ok: true, position: this.position, result };
  }

  /** A caller who is not let in hears that first, as from any other operation. */
  private async check<S extends z.ZodType>(token: string, schema: S, input: unknown): Promise<z.output<S>> {
    try {
      return parse(schema, input);
    } catch (error) {
      resultOf(await this.context.whoami(token));
      throw error;
    }
  }

  private guard<T>(operation: string, work: Promise<T>): Promise<T> {
    return work.catch((error: unknown) => {
      throw asRefusal(this.ports.host, operation, error);
    });
  }

  private tidy(work: Promise<void>): Promise<void> {
    return work.catch((err: unknown) => this.ports.host.log.warn({ err }, 'cannot delete unused bytes'));
  }

  private async collect(): Promise<void> {
    this.context.tunnels.sweep();
    while (!this.stopped && (await collectBlobs(this.ports.sql, this.ports.blobs)));
  }

  /** For what ended jobs have left: their lost attempts' uploads, and input if no leader saw the end. */
  private async sweep(): Promise<void> {
    const { files, input } = this.context;
    const { core } = this.ports;
    await files.deleteUploads(await core.endedAmong(await files.sweepUploads()));
    await this.staged.drop(await core.endedAmong(await this.staged.jobs()));
    for (const job of await core.endedAmong(await input.jobs())) {
      input.jobEnded(job);
      await this.inputStore.drop(job);
    }
  }
}

/** A store that does not answer may do so later. Any other error is a fault of gcs. */
export function asRefusal({ log }: Pick<Host, 'log'>, operation: string, err: unknown): BerthError {
  if (err instanceof BerthError && err.code !== 'internal') return err;
  if (err instanceof BerthError || err instanceof TypeError || err instanceof RangeError) {
    log.error({ err, operation }, 'a request failed');
    return new BerthError('internal', 'the request failed');
  }
  log.warn({ err, operation }, 'cannot use the blob store');
  return new BerthError('unavailable', 'gcs cannot use its database or blob store; retry soon');
}
