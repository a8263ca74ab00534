import { EventPattern, MessagePattern, type MessageHandler } from '@nestjs/microservices';
import type { z } from 'zod';
import { advice, parse, subjectOf, type AdviceName } from '#contracts';
import type { Cancel } from '#runtime';
import { serveRequests } from '../answer.js';
import type { Bus } from '../bus.js';
import { BusServer } from './bus-server.js';

const TRANSPORT = Symbol('request');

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
    const { body: schema } = routeOf(handler);
    const handle = async (body: unknown, actual: string): Promise<unknown> => {
      const answer = await this.invoke(handler, schema ? parse(schema, body) : body, actual);
      return handler.isEventHandler ? undefined : answer;
    };
    return serveRequests(this.bus, subject, handle, queue);
  }
}

function routeOf(handler: MessageHandler): Route {
  return handler.extras ?? {};
}
