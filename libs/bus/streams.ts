import {
  DiscardPolicy,
  nanos,
  StorageType,
  type JetStreamManager,
  type NatsError,
  type StreamInfo,
} from 'nats';
import { STREAMS, SUBJECTS, type StreamKind } from '#contracts';
import { Backoff, repeat, type Cancel } from '#runtime';
import type { Bus } from './bus.js';

const MIB = 2 ** 20;
const STREAM_NOT_FOUND = 10059;
const CHECK_EVERY_MS = 2000;
export const JETSTREAM_TIMEOUT_MS = 2000;

/** A stream of events has no age limit: its last message tells the relay where to go on. */
const RETENTION = {
  events: { max_bytes: 512 * MIB, max_msgs: 1_000_000 },
  scaling: { max_bytes: 32 * MIB, max_msgs: 100_000 },
  views: { max_bytes: 32 * MIB, max_msgs_per_subject: 1, max_age: nanos(24 * 3_600_000) },
};

export function jetStream(bus: Bus): Promise<JetStreamManager> {
  return bus.connection.jetstreamManager({ checkAPI: false, timeout: JETSTREAM_TIMEOUT_MS });
}

/** Creates the stream if it is missing. Limits that an operator has changed are left as they are. */
export async function ensureStream(bus: Bus, kind: StreamKind): Promise<StreamInfo> {
  const { streams } = await jetStream(bus);
  const name = STREAMS[kind];
  const replicas = bus.options.replicas ?? 1;
  try {
    const info = await streams.info(name);
    return info.config.num_replicas < replicas
      ? await streams.update(name, { num_replicas: replicas })
      : info;
  } catch (error) {
    if ((error as NatsError).api_error?.err_code !== STREAM_NOT_FOUND) throw error;
  }
  bus.host.log.info({ stream: name }, 'creating a stream');
  return streams.add({
    name,
    subjects: [`${SUBJECTS[kind]}.>`],
    storage: StorageType.File,
    discard: DiscardPolicy.Old,
    num_replicas: replicas,
    duplicate_window: nanos(5000),
    ...RETENTION[kind],
  });
}

/** Keeps a stream that has no relay in being. */
export function keepStream(bus: Bus, kind: StreamKind): Cancel {
  const warning = `cannot create the stream ${STREAMS[kind]}; trying again`;
  const failures = new Backoff(bus.host, { delayMs: CHECK_EVERY_MS, warning });
  const check = async (): Promise<void> => {
    try {
      if (bus.connected) await ensureStream(bus, kind);
      failures.succeeded();
    } catch (err) {
      failures.failed(err);
    }
  };
  const cancels = [bus.onConnect(() => void check()), repeat(bus.host.clock, CHECK_EVERY_MS, check)];
  return () => cancels.forEach((cancel) => cancel());
}
