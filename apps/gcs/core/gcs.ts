import {
  BerthError,
  operations,
  parse,
  refusal,
  request as requestSchema,
  type Reply,
  type Request,
} from '#contracts';
import { Leadership, sleep, type Head } from '#runtime';
import { Authenticator, mayCall, requireOwnJob, type Caller } from './access/caller.js';
import { RateLimiter } from './access/rate-limiter.js';
import { requireSessionFields } from './access/sessions.js';
import { Call, type CoreOperation } from './call.js';
import { handlers } from './handlers/index.js';
import { INTERNAL_ERROR } from './ledger/pending-commit.js';
import { markStoreFailures, StoreFailure } from './ledger/store-failure.js';
import { NOT_LEADING } from './ledger/writer.js';
import type { GcsPorts } from './ports.js';
import { Term } from './term.js';

const NOBODY: Caller = { id: '', actor: '', role: 'worker', projects: [] };
const NO_DATABASE = refusal(
  new BerthError('unavailable', 'the control store cannot use its database; retry soon'),
);
/** How long a request waits for the state to be loaded again, after another one has broken it. */
const RELOAD_WAIT_MS = 3000;
const RELOAD_POLL_MS = 20;

/** The control store's logic: it seeks the lead, and serves every operation while it has it. */
export class Gcs {
  private readonly leadership: Leadership;
  private readonly authenticator: Authenticator;
  private readonly rateLimiter: RateLimiter;
  private term: Term | undefined;

  constructor(private readonly ports: GcsPorts) {
    this.leadership = new Leadership(ports.host, ports.store, (head, ended) => this.lead(head, ended));
    this.authenticator = new Authenticator(ports.settings, ports.host.clock);
    this.rateLimiter = new RateLimiter(ports.host.clock, ports.settings.requestsPerSecond);
  }

  get leading(): boolean {
    return this.term !== undefined;
  }

  /** Present while it leads. It may hold decisions that are not committed yet, so it is for metrics alone. */
  get cluster(): Term['cluster'] | undefined {
    return this.term?.cluster;
  }

  /** Present while it leads. */
  get census(): Term['census'] | undefined {
    return this.term?.census;
  }

  get halted(): boolean {
    return this.leadership.halted;
  }

  start(): void {
    this.leadership.start();
  }

  stop(): Promise<void> {
    return this.leadership.stop();
  }

  stats(): { position: number; queued: number; indexed: number; kept: number } {
    const { writer, history } = this.term ?? {};
    return {
      position: writer?.cursor.position ?? 0,
      queued: writer?.queued ?? 0,
      indexed: 0,
      kept: 0,
      ...history?.positions,
    };
  }

  /** Never throws. */
  async handle(name: CoreOperation, request: unknown): Promise<Reply> {
    if (!this.term) return NOT_LEADING;
    try {
      return await this.dispatch(this.term, name, request);
    } catch (err) {
      const { log } = this.ports.host;
      if (err instanceof StoreFailure) {
        log.warn({ err, operation: name }, 'cannot serve a request');
        return NO_DATABASE;
      }
      if (err instanceof BerthError && err.code !== 'internal') return refusal(err);
      log.error({ err, operation: name }, 'a request failed');
      return INTERNAL_ERROR;
    }
  }

  private async dispatch(
    term: Term,
    name: CoreOperation,
    body: unknown,
    giveUpAtMs?: number,
  ): Promise<Reply> {
    const request = parse(requestSchema, body);
    const identify = this.authenticator.identify(request);
    const caller = identify(term.cluster);
    if (caller?.role !== 'service') this.rateLimiter.charge(caller?.id ?? NOBODY.id);
    const call = new Call(term, caller ?? NOBODY, name, request, identify);
    try {
      return await this.serve(call, name, request, caller !== undefined && mayCall(caller, name));
    } catch (error) {
      const wasBystander =
        term.writer.brokeOff && error instanceof BerthError && error.code === 'unavailable';
      if (!wasBystander || call.decided) throw error;
      const untilMs = giveUpAtMs ?? this.ports.host.clock.elapsedMs() + RELOAD_WAIT_MS;
      const next = await this.termAfter(term, untilMs);
      return next ? this.dispatch(next, name, body, untilMs) : NOT_LEADING;
    }
  }

  private async termAfter(ended: Term, untilMs: number): Promise<Term | undefined> {
    const { clock } = this.ports.host;
    while (clock.elapsedMs() < untilMs) {
      if (this.term && this.term !== ended) return this.term;
      await sleep(clock, RELOAD_POLL_MS);
    }
    return undefined;
  }

  private async serve(call: Call, name: CoreOperation, request: Request, allowed: boolean): Promise<Reply> {
    if (!allowed) {
      // This state may be a deposed leader's, so even the refusal comes from a turn, which throws it.
      await call.confirmLead();
      // The token was created in between, so the request is worth sending again.
      return NOT_LEADING;
    }
    const handler = handlers[name] as (input: unknown, call: Call) => Promise<unknown>;
    const input = parse(operations[name].input, request.input ?? {});
    if (call.caller.role === 'job') requireOwnJob(call.caller, input as { job?: string });
    if (call.caller.session) requireSessionFields(name, request.input ?? {});
    const { at } = input as { at?: number };
    if (at !== undefined) await call.goBackTo(at);
    const result = await handler(input, call);
    return { ok: true, position: call.position, result };
  }

  private async lead(head: Head, ended: AbortSignal): Promise<void> {
    const term = await Term.load(markStoreFailures(this.ports), head);
    if (ended.aborted) return;
    this.term = term;
    try {
      await term.serve(ended);
    } finally {
      this.term = undefined;
    }
  }
}
