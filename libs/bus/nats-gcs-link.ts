import {
  assertOk,
  BerthError,
  decodePacket,
  encodePacket,
  slowMsOf,
  SUBJECTS,
  subjectOf,
  type ByteAnswer,
  type ByteName,
  type ByteRequest,
  type Input,
  type OperationName,
  type Reply,
  type Request,
  type Result,
} from '#contracts';
import type { Answer, Cancel, GcsLink } from '#runtime';
import { ask, request } from './ask.js';
import type { Bus } from './bus.js';

const TIMEOUT_MS = 10_000;
const LEADER_SUBJECT = `${SUBJECTS.internal}.gcs.leading`;

/** Tells callers, now and on each new connection, that what they sent before will not be answered. */
export function announceLeader(bus: Bus): Cancel {
  return bus.onConnect(() => bus.notify(LEADER_SUBJECT, {}));
}

/** Calls to the leading gcs. One that a takeover has orphaned fails then, without waiting out its time. */
export class NatsGcsLink implements GcsLink {
  private readonly inFlight = new Set<(error: BerthError) => void>();

  constructor(
    private readonly bus: Bus,
    private readonly caller: Pick<Request, 'token' | 'service'>,
  ) {
    bus.subscribe(LEADER_SUBJECT, () => {
      for (const fail of this.inFlight)
        fail(new BerthError('unavailable', 'gcs has just taken over; try again'));
      this.inFlight.clear();
    });
  }

  async call<N extends OperationName>(
    name: N,
    input: Input<N>,
    options: { key?: string; timeoutMs?: number } = {},
  ): Promise<Answer<N>> {
    const reply = await this.send(name, { key: options.key, input, ...this.caller }, options.timeoutMs);
    assertOk(reply);
    return { result: reply.result as Result<N>, position: reply.position };
  }

  /** Passes on a request as it is, with its own token. */
  send(
    name: OperationName,
    passed: Request,
    timeoutMs = TIMEOUT_MS + slowMsOf(passed.input),
  ): Promise<Reply> {
    return this.untilTakeover(ask(this.bus, subjectOf(name), passed, timeoutMs) as Promise<Reply>);
  }

  /** Without a token of its own, the request goes as this service's. */
  async bytes<N extends ByteName>(
    name: N,
    passed: Omit<ByteRequest, 'token'> & { token?: string },
    body: Uint8Array,
  ): Promise<ByteAnswer<N>> {
    const data = encodePacket({ token: this.caller.token, ...passed }, body);
    const asking = request(
      this.bus,
      `${SUBJECTS.bytes}.${name}`,
      { data },
      TIMEOUT_MS + slowMsOf(passed.input),
    );
    const answer = decodePacket((await this.untilTakeover(asking)).data);
    const reply = answer.json as Reply<ByteAnswer<N>['result']>;
    assertOk(reply);
    return { result: reply.result, body: answer.body };
  }

  private untilTakeover<T>(answer: Promise<T>): Promise<T> {
    return new Promise((resolve, reject) => {
      this.inFlight.add(reject);
      void answer.then(resolve, reject).finally(() => this.inFlight.delete(reject));
    });
  }
}
