import { Inject, Injectable } from '@nestjs/common';
import { readJson, type NatsGcsLink } from '#bus';
import {
  BerthError,
  didYouMean,
  familyOf,
  isOperation,
  operations,
  parse,
  refusal,
  request as envelope,
  type ErrorBody,
  type JobDetail,
  type Reply,
  type Request,
  type Result,
} from '#contracts';
import { GCS_LINK } from '#service';
import type { JobAccess } from '../bytes/access.js';
import { Gcs, type CoreOperation } from '../core/index.js';
import type { ApiRequest } from '../front/calls.js';

export type Family = ReturnType<typeof familyOf>;

const SINGULAR = { commands: 'command', queries: 'query', internal: 'internal operation' };

/** The one way into the core, for NATS and HTTP alike. */
@Injectable()
export class Dispatcher {
  /** Requests that this process answered as the leader, and how many of them it refused. */
  readonly totals = { requests: 0, refusals: 0 };

  constructor(
    @Inject(Gcs) private readonly core: Gcs,
    @Inject(GCS_LINK) private readonly leader: NatsGcsLink,
  ) {}

  async handle(name: CoreOperation, request: unknown): Promise<Reply> {
    const reply = await this.core.handle(name, request);
    this.totals.requests++;
    if (!reply.ok) this.totals.refusals++;
    return reply;
  }

  /** For the front. Gives the reply as JSON, or a refusal. */
  async api({ family, name: typed, token, key, body }: ApiRequest): Promise<string | ErrorBody> {
    try {
      const name = operationOf(family, typed);
      if (typeof name !== 'string') throw name;
      const reply = await this.route(name, { token, key, input: readJson(body) });
      return reply.ok ? JSON.stringify(reply) : reply.error;
    } catch (error) {
      if (error instanceof BerthError) return error.toJSON();
      throw error;
    }
  }

  whoami(token: string): Promise<Reply<Result<'whoami'>>> {
    return this.route('whoami', { token }).catch(refusal) as Promise<Reply<Result<'whoami'>>>;
  }

  async jobAccess(token: string, id: string): Promise<Reply<JobAccess>> {
    const [caller, found] = await Promise.all([this.whoami(token), this.job(token, id)]);
    if (!caller.ok) return caller;
    if (!found.ok) return found;
    const { owner, account, endedAtMs, spec } = found.result;
    const job = {
      id,
      owner,
      unixAccount: account,
      live: endedAtMs === undefined,
      attached: !!spec.attached,
      stdin: !!spec.stdin,
      pty: !!spec.pty,
      parameters: spec.parameters?.digest,
    };
    return { ...found, result: { caller: caller.result, job } };
  }

  /** Only on the word of a commit, since the state of a deposed leader lacks the latest jobs. */
  async endedAmong(jobs: string[], serviceToken: string): Promise<string[]> {
    const ended = [];
    for (const id of jobs) {
      const found = await this.job(serviceToken, id);
      if (found.ok ? found.result.endedAtMs !== undefined : found.error.code === 'unknown-job')
        ended.push(id);
    }
    return ended;
  }

  private job(token: string, job: string): Promise<Reply<JobDetail>> {
    return this.handle('job.get', { token, input: { job } }) as Promise<Reply<JobDetail>>;
  }

  /** A standby passes the request on to the leader. */
  private async route(name: CoreOperation, request: Request): Promise<Reply> {
    // Checked before it is passed on, since input that nests too deeply cannot be written out again.
    return this.core.leading ? this.handle(name, request) : this.leader.send(name, parse(envelope, request));
  }
}

/** The operation of this name, if the family has it. */
export function operationOf(family: Family, name: string): CoreOperation | BerthError {
  if (isOperation(name) && familyOf(name) === family && name !== 'job.logs') return name;
  const known = Object.keys(operations).filter((other) => isOperation(other) && familyOf(other) === family);
  const typed = JSON.stringify(name.slice(0, 80));
  return new BerthError(
    'unknown-operation',
    `no ${SINGULAR[family]} is named ${typed}${didYouMean(name, known)}`,
  );
}
