import { Controller, Inject } from '@nestjs/common';
import { Ctx, Payload } from '@nestjs/microservices';
import { OnRequest } from '#bus';
import { internal, refusal, subjectOf, SUBJECTS, type Reply } from '#contracts';
import { Dispatcher, operationOf, type Family } from './dispatcher.js';

const route = { whileLeading: true };

@Controller()
export class BusController {
  constructor(@Inject(Dispatcher) private readonly dispatcher: Dispatcher) {}

  @OnRequest([`${SUBJECTS.commands}.>`], route)
  command(@Payload() request: unknown, @Ctx() subject: string): Promise<Reply> | Reply {
    return this.handle('commands', subject, request);
  }

  @OnRequest([`${SUBJECTS.queries}.>`], route)
  query(@Payload() request: unknown, @Ctx() subject: string): Promise<Reply> | Reply | undefined {
    // The front hears that one too, and answers it.
    return subject === subjectOf('job.logs') ? undefined : this.handle('queries', subject, request);
  }

  /** By name, since the other services answer under the same prefix. */
  @OnRequest(Object.keys(internal).map((name) => `${SUBJECTS.internal}.${name}`), route)
  internal(@Payload() request: unknown, @Ctx() subject: string): Promise<Reply> | Reply {
    return this.handle('internal', subject, request);
  }

  private handle(family: Family, subject: string, request: unknown): Promise<Reply> | Reply {
    const name = operationOf(family, subject.slice(SUBJECTS[family].length + 1));
    return typeof name === 'string' ? this.dispatcher.handle(name, request) : refusal(name);
  }
}
