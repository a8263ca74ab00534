import { EventPattern, MessagePattern, type MessageHandler } from '@nestjs/microservices';
import type { Msg } from 'nats';
import type { z } from 'zod';
import {
  advice,
  BerthError,
  formatBytes,
  LIMITS,
  parse,
  subjectOf,
  type AdviceName,
  type Reply,
} from '#contracts';
import type { Cancel } from '#runtime';
import { isInternal } from '../ask.js';
import type { Bus } from '../bus.js';
import { decode, encode, roomBytes } from '../payload.js';
import { BusServer } from './bus-server.js';

const TRANSPORT = Symbol('request');

/** A client's inbox, or what the server puts in its place between accounts. */
const REPLY_SUBJECT = /^(_INBOX|_R_)\./;

interface Route {
  /** Checks the body before the method sees it. */
  body?: z.ZodType;
  /** Served only during `RequestServer.lead`. */
  whileLeading?: boolean;
  queue?: string;
}

/** The method gets the JSON body as `@Payload()` and the subject as `@Ctx()`, and returns the answer. */
export function OnRequest(subjects: string[], route: Route = {}): MethodDecorator {
  return MessagePattern(subjects, TRANSPORT, route);
}

/** The method gets `Checked<N>` and returns `Result<N>`. One replica is asked. */
export function Advises(name: AdviceName, route: Pick<Route, 'whileLeading'> = {}): MethodDecorator {
  return OnRequest([subjectOf(name)], { ...route, body: advice[name].input, queue: name });
}

/** For a message that every replica gets and none answers. */
export function OnNotice(subject: string, body: z.ZodType): MethodDecorator {
  return EventPattern<string>(subject, TRANSPORT, { body });
}

export function refusal(error: unknown): Reply {
  const known = error instanceof BerthError ? error : new BerthError('internal', 'the request failed');
  return { ok: false, error: known.toJSON() };
}

/** Request and reply in plain JSON. Nest's own NATS transport wraps both in an envelope of its own. */
export class RequestServer extends BusServer {
  constructor(bus: Bus) {
    super(bus, TRANSPORT);
  }

  /** Serves the leader's subjects until `ended` fires. */
  lead(ended: AbortSignal): void {
    if (ended.aborted) return;
    const cancels = [...this.messageHandlers]
      .filter(([, handler]) => routeOf(handler).whileLeading)
      // In a queue group, a frozen old leader would swallow its share of the requests.
      .map(([subject, handler]) => this.serve(subject, handler));
    ended.addEventListener('abort', () => cancels.forEach((cancel) => cancel()));
  }

  protected open(subject: string, handler: MessageHandler): Cancel | undefined {
    const { whileLeading, queue } = routeOf(handler);
    return whileLeading ? undefined : this.serve(subject, handler, queue);
  }

  private serve(subject: string, handler: MessageHandler, queue?: string): Cancel {
    return this.bus.subscribe(subject, (message) => void this.answer(message, handler), queue);
  }

  private async answer(message: Msg, handler: MessageHandler): Promise<void> {
    // The sender chooses the reply subject, and we may publish where it may not.
    if (message.reply && !REPLY_SUBJECT.test(message.reply)) return;
    const internal = isInternal(message.subject);
    try {
      if (!internal && message.data.length > LIMITS.requestBytes)
        throw new BerthError('too-large', `a request may hold at most ${formatBytes(LIMITS.requestBytes)}`);
      const { body: schema } = routeOf(handler);
      const body = decode(message, internal);
      const answer = await this.invoke(handler, schema ? parse(schema, body) : body, message.subject);
      if (!handler.isEventHandler)
        this.reply(message, answer, internal || message.headers?.get('Accept-Encoding') === 'gzip');
    } catch (error) {
      this.reply(message, refusal(error), false);
    }
  }

  private reply(message: Msg, answer: unknown, mayCompress: boolean): void {
    if (!message.reply || !this.bus.connected) return;
    const { connection } = this.bus;
    const { data, headers } = encode(answer, roomBytes(connection), mayCompress);
    connection.publish(message.reply, data, { headers });
  }
}

function routeOf(handler: MessageHandler): Route {
  return handler.extras ?? {};
}
