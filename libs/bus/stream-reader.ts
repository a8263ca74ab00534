import { AckPolicy, createInbox, DeliverPolicy, nanos, type Msg, type Subscription } from 'nats';
import { STREAMS, type StreamKind } from '#contracts';
import { Alarm, type Cancel } from '#runtime';
import type { Bus } from './bus.js';
import { jetStream } from './streams.js';

const HEARTBEAT_MS = 1000;
const SILENCE_MS = 2500;
const RETRY_MS = 200;

/**
 * Reads a stream through a throwaway consumer, which is replaced whenever it falls silent.
 *
 * Each consumer starts at the last event, or with every view. So messages may be repeated or missed;
 * a follower mends both. Those that arrive together are handed over together.
 */
export function readStream(
  bus: Bus,
  kind: StreamKind,
  receive: (messages: Msg[]) => void,
  isWanted = (): boolean => true,
): Cancel {
  const alarm = new Alarm(bus.host.clock);
  let subscription: Subscription | undefined;
  let stopped = false;
  let heard = false;
  let batch: Msg[] = [];

  const take = (message: Msg): void => {
    heard = true;
    if (message.headers?.code) {
      // A status message: the server holds back until its flow-control request is answered.
      const awaited = message.reply || message.headers.get('Nats-Consumer-Stalled');
      if (awaited && bus.connected) bus.connection.publish(awaited);
    } else if (batch.push(message) === 1)
      queueMicrotask(() => {
        const messages = batch;
        batch = [];
        receive(messages);
      });
  };

  const attach = async (): Promise<void> => {
    const inbox = createInbox();
    subscription = bus.connection.subscribe(inbox, { callback: (error, message) => error ?? take(message) });
    const { consumers } = await jetStream(bus);
    await consumers.add(STREAMS[kind], {
      deliver_subject: inbox,
      deliver_policy: kind === 'views' ? DeliverPolicy.All : DeliverPolicy.Last,
      ack_policy: AckPolicy.None,
      flow_control: true,
      idle_heartbeat: nanos(HEARTBEAT_MS),
      inactive_threshold: nanos(2 * SILENCE_MS),
      mem_storage: true,
      num_replicas: 1,
    });
  };

  const run = async (): Promise<void> => {
    while (!stopped) {
      try {
        while (!isWanted() && !stopped) await alarm.sleep(RETRY_MS);
        if (stopped) return;
        await attach();
        do {
          heard = false;
          await alarm.sleep(SILENCE_MS);
        } while (heard && !stopped && isWanted() && !subscription?.isClosed());
      } catch {
        // The stream's owner creates it, and says why if it cannot.
        await alarm.sleep(RETRY_MS);
      }
      subscription?.unsubscribe();
    }
  };

  const forget = bus.onConnect(() => bus.connected && subscription?.isClosed() && alarm.ringWithin(0));
  void run();
  return () => {
    stopped = true;
    forget();
    alarm.ringWithin(0);
  };
}
