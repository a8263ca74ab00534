import { Server, type CustomTransportStrategy, type MessageHandler } from '@nestjs/microservices';
import { isObservable, lastValueFrom } from 'rxjs';
import type { Cancel } from '#runtime';
import type { Bus } from '../bus.js';

/** What Berth's Nest transports share. The bus reconnects by itself, so they have no status to report. */
export abstract class BusServer extends Server implements CustomTransportStrategy {
  private cancels: Cancel[] = [];

  constructor(
    protected readonly bus: Bus,
    transportId: symbol,
  ) {
    super();
    this.transportId = transportId;
  }

  protected abstract open(pattern: string, handler: MessageHandler): Cancel | undefined;

  listen(listening: () => void): void {
    this.cancels = [...this.messageHandlers].flatMap(
      ([pattern, handler]) => this.open(pattern, handler) ?? [],
    );
    listening();
  }

  close(): void {
    for (const cancel of this.cancels.splice(0)) cancel();
  }

  on(): never {
    throw new Error('a bus transport emits no events');
  }

  unwrap<T>(): T {
    return this.bus as T;
  }

  /** Nest logs what a handler throws, and hands it back as a failing observable. */
  protected async invoke(handler: MessageHandler, body: unknown, subject?: string): Promise<unknown> {
    const result: unknown = await handler(body, subject);
    return isObservable(result) ? lastValueFrom(result, { defaultValue: undefined }) : result;
  }
}
