import { Inject, Injectable } from '@nestjs/common';
import type { NatsGcsLink } from '#bus';
import {
  BerthError,
  didYouMean,
  familyOf,
  isOperation,
  operations,
  parse,
  request as envelope,
  type OperationName,
  type Reply,
  type Request,
} from '#contracts';
import { GCS_LINK } from '#service';
import { Gcs } from '../core/index.js';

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

  async handle(name: OperationName, request: unknown): Promise<Reply> {
    const reply = await this.core.handle(name, request);
    this.totals.requests++;
    if (!reply.ok) this.totals.refusals++;
    return reply;
  }

  /** A standby passes the request on to the leader. Throws a refusal as a BerthError. */
  async route(name: OperationName, request: Request): Promise<Reply & { ok: true }> {
    // Checked before it is passed on, since input that nests too deeply cannot be written out again.
    const reply = await (this.core.leading
      ? this.handle(name, request)
      : this.leader.send(name, parse(envelope, request)));
    if (!reply.ok) throw new BerthError(reply.error.code, reply.error.message);
    return reply;
  }
}

/** The operation of this name, if the family has it. */
export function operationOf(family: Family, name: string): OperationName | BerthError {
  if (isOperation(name) && familyOf(name) === family) return name;
  const known = Object.keys(operations).filter((other) => isOperation(other) && familyOf(other) === family);
  const typed = JSON.stringify(name.slice(0, 80));
  return new BerthError(
    'unknown-operation',
    `no ${SINGULAR[family]} is named ${typed}${didYouMean(name, known)}`,
  );
}
