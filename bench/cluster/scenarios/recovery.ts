import { execFileSync } from 'node:child_process';
import { BERTH } from '#testing';
import { inParallel } from '../api.js';
import { percentile, timeMs, type Figures } from '../figures.js';
import type { Rig, Scenario } from '../rig.js';
import { SMALL_BUNDLE } from './groups.js';

const EVENTS = 2_000_000;
/** NATS may still hand the first request to the gcs that was just killed, and then nobody answers it. */
const RESEND_MS = 1000;

async function replayRates({ cluster, api }: Rig): Promise<Figures> {
  const [events, file] = [await api.position(), cluster.at('ledger.jsonl')];
  execFileSync('sh', ['-c', '"$0" audit export > "$1"', BERTH, file], {
    env: { ...process.env, BERTH_DIR: cluster.folder.path },
  });
  // A heap this small proves that the replay does not keep what it has read.
  const offline = (command: string) => () =>
    cluster
      .spawn(['audit', command, '--file', file], { env: { NODE_OPTIONS: '--max-old-space-size=128' } })
      .output();
  return {
    'replay.verifyFile.perSecond': (1000 * events) / (await timeMs(offline('verify'))),
    'replay.stateFile.perSecond': (1000 * events) / (await timeMs(offline('state'))),
    'replay.verifyCluster.perSecond': (1000 * events) / (await timeMs(() => cluster.verify())),
  };
}

export const restart: Scenario = {
  summary:
    'kill -9 of gcs to the next placement, with 1,000 live groups and 2,000,000 past events; then their replay',
  once: true,
  async run(rig) {
    const { api, cluster, workers } = rig;
    await workers.grow(100, { cpu: 32, custom: { custom: 100_000 } });
    await inParallel(1000, 100, (index) => api.place({ name: `live-${index}`, bundles: [SMALL_BUNDLE] }));
    while ((await api.position()) < EVENTS) await api.run({ command: ['true'], array: 25_000 });
    const samples: number[] = [];
    for (let round = 0; round < 5; round++) {
      // Each round finds the last snapshot at another distance.
      await api.run({ command: ['true'], array: 2000 });
      samples.push(
        await timeMs(() =>
          cluster
            .kill('gcs')
            .then(() => api.place({ name: `next-${round}`, bundles: [SMALL_BUNDLE] }, RESEND_MS)),
        ),
      );
    }
    return {
      'restart.median.ms': percentile(samples, 0.5),
      'restart.worst.ms': Math.max(...samples),
      ...(await replayRates(rig)),
    };
  },
};

export const loss: Scenario = {
  summary: "kill -9 of a real worker to its bundle's next placement",
  once: true,
  cluster: { workers: 2 },
  async run({ api, cluster }) {
    await api.place({ name: 'g', bundles: [{ cpu: 1 }] });
    const [placed] = await cluster.events('bundle.placed');
    const killedAtMs = Date.now();
    await cluster.kill(placed?.data.node ?? '', { restart: false });
    const atMs: Record<string, number> = {};
    for await (const { type, time } of cluster.client.events({ after: placed?.position, follow: true })) {
      atMs[type] = Date.parse(time);
      if (type === 'bundle.placed') break;
    }
    const [diedAtMs = NaN, movedAtMs = NaN] = [atMs['node.died'], atMs['bundle.placed']];
    return { 'loss.killToDeath.ms': diedAtMs - killedAtMs, 'loss.deathToPlacement.ms': movedAtMs - diedAtMs };
  },
};
