import { ConsumerEvents, DeliverPolicy, type ConsumerMessages, type JsMsg } from 'nats';
import { STREAMS, type StreamKind } from '#contracts';
import { runUntil, sleep, type Cancel } from '#runtime';
import type { Bus } from './bus.js';
import { JETSTREAM_TIMEOUT_MS } from './streams.js';

const CHECK_EVERY_MS = 200;
const UNUSED_CONSUMER_MS = 5000;
/** Heartbeats come twice in `expires`, and the client replaces a consumer that has missed two. */
const PULL = { expires: 2000, max_messages: 1000 };

/**
 * Reads a stream through an ordered consumer, across lost connections and a stream that is made anew.
 *
 * Each consumer starts at the last event, or with every view. So messages may be repeated or missed;
 * a follower mends both. Those that arrive together are handed over together.
 */
export function readStream(
  bus: Bus,
  kind: StreamKind,
  receive: (messages: JsMsg[]) => void,
  isWanted = (): boolean => true,
): Cancel {
  const { clock } = bus.host;
  let stopped = false;
  const batch: JsMsg[] = [];
  const callback = (message: JsMsg): void => {
    if (batch.length === 0) queueMicrotask(() => receive(batch.splice(0)));
    batch.push(message);
  };

  const consume = async (): Promise<void> => {
    const { connection } = bus;
    const consumer = await connection
      .jetstream({ timeout: JETSTREAM_TIMEOUT_MS })
      .consumers.get(STREAMS[kind], {
        deliver_policy: kind === 'views' ? DeliverPolicy.StartSequence : DeliverPolicy.Last,
        inactive_threshold: UNUSED_CONSUMER_MS,
      });
    // The client would go on trying for a minute on a connection that has closed.
    const messages = await Promise.race([consumer.consume({ ...PULL, callback }), connection.closed()]);
    if (!messages || messages instanceof Error) return;
    let isOver = false;
    void untilReplaced(messages).then(() => {
      isOver = true;
    });
    while (!isOver && !stopped && isWanted() && !connection.isClosed()) await sleep(clock, CHECK_EVERY_MS);
    messages.stop();
    // The server would keep a replacement for five minutes.
    consumer.delete().catch(() => undefined);
  };

  // A failure is not logged: the stream's owner creates it, and says why if it cannot.
  void runUntil(bus.host, { delayMs: CHECK_EVERY_MS, stopped: () => stopped }, () =>
    isWanted() ? consume() : sleep(clock, CHECK_EVERY_MS),
  );
  return () => {
    stopped = true;
  };
}

/**
 * The client replaces a lost consumer by one that goes on from the same sequence number. A stream that was made
 * anew counts from 1 again, so that one would skip what the stream already holds, and the reader must start afresh.
 */
async function untilReplaced(messages: ConsumerMessages): Promise<void> {
  for await (const { type } of await messages.status())
    if (type === ConsumerEvents.OrderedConsumerRecreated) return;
}
