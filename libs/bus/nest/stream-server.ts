import { EventPattern, type MessageHandler } from '@nestjs/microservices';
import type { JsMsg } from 'nats';
import { nodeView, type StreamKind } from '#contracts';
import type { Cancel } from '#runtime';
import type { Bus } from '../bus.js';
import { fromCloudEvent } from '../cloud-events.js';
import { readStream } from '../stream-reader.js';
import { BusServer } from './bus-server.js';

const TRANSPORT = Symbol('jetstream');

const READERS: Record<StreamKind, (json: string) => unknown> = {
  events: fromCloudEvent,
  scaling: fromCloudEvent,
  views: (json) => nodeView.parse(JSON.parse(json)),
};

/** The method gets batches: `NodeView[]` from `views`, `LedgerEntry[]` from the others. */
export function OnStream(kind: StreamKind): MethodDecorator {
  return EventPattern<string>(kind, TRANSPORT);
}

/** The JetStream transport. */
export class StreamServer extends BusServer {
  private readonly conditions = new Map<StreamKind, () => boolean>();

  constructor(bus: Bus) {
    super(bus, TRANSPORT);
  }

  /** Spares the server a consumer while nobody wants the stream. Call it before `listen`. */
  readWhile(kind: StreamKind, isWanted: () => boolean): void {
    this.conditions.set(kind, isWanted);
  }

  protected open(pattern: string, handler: MessageHandler): Cancel {
    const kind = pattern as StreamKind;
    const read = (message: JsMsg): unknown[] => {
      try {
        return [READERS[kind](message.string())];
      } catch (err) {
        this.bus.host.log.warn({ err, subject: message.subject }, 'skipping a malformed message');
        return [];
      }
    };
    return readStream(
      this.bus,
      kind,
      (messages) => void this.invoke(handler, messages.flatMap(read)).catch(() => undefined),
      this.conditions.get(kind),
    );
  }
}
