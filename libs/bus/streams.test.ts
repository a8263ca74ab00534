import { expect, it } from 'vitest';
import type { Bus } from './bus.js';
import { OwnedStream } from './streams.js';

const LEADERLESS = { replicas: [{}, {}] };
const every2s = (fromS: number, toS: number, cluster: object = LEADERLESS) =>
  Array.from({ length: (toS - fromS) / 2 + 1 }, (_, nth) => [fromS + 2 * nth, cluster] as const);

it.each([
  ['has had no leader for 30 s', every2s(0, 30), true],
  ['has had none for less', every2s(0, 28), false],
  ['had one in between', [...every2s(0, 20), ...every2s(22, 22, { leader: 'a' }), ...every2s(24, 44)], false],
  ['was out of sight in between, as in an outage', [...every2s(0, 4), ...every2s(60, 68)], false],
  ['waits for a server that is down', every2s(0, 60, { replicas: [{}, { offline: true }] }), false],
])('decides whether to replace a stream that %s', async (_, looks, isReplaced) => {
  let [nowS, cluster] = looks[0]!;
  let wasDeleted = false;
  const info = async () => ({ config: { num_replicas: 3 }, cluster });
  const streams = { info, add: info, delete: async () => (wasDeleted = true) };
  const bus = {
    options: { replicas: 3 },
    host: { clock: { elapsedMs: () => nowS * 1000 }, log: { warn: () => undefined } },
    connection: { jetstreamManager: async () => ({ streams }) },
  };
  const stream = new OwnedStream(bus as unknown as Bus, 'views');

  for ([nowS, cluster] of looks) await stream.ensure();

  expect(wasDeleted).toBe(isReplaced);
});
