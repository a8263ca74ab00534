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

export type Family = ReturnType<typeof familyOf>;

interface Core {
  readonly leading: boolean;
  handle(name: OperationName, request: unknown): Promise<Reply>;
}

const SINGULAR = { commands: 'command', queries: 'query', internal: 'internal operation' };

/** The one way into the core, for NATS and HTTP alike. */
export class Dispatcher {
  /** Requests that this process answered as the leader, and how many of them it refused. */
  readonly totals = { requests: 0, refusals: 0 };

  constructor(
    private readonly core: Core,
    private readonly forward: (name: OperationName, request: Request) => Promise<Reply>,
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
      : this.forward(name, parse(envelope, request)));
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
