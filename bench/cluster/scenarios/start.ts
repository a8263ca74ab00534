import type { Input } from '#contracts';
import { buildImage, TestRegistry } from '#testing';
import { type Figures, percentile, timeMs } from '../figures.js';
import { withIsolatingWorker } from '../isolating-worker.js';
import type { Rig, Scenario } from '../rig.js';

const WARM_UP_ROUNDS = 30;
const ROUNDS = 200;
const ARRAY = { array: 500, cpu: 0.1 };

async function measure(rig: Rig): Promise<Figures> {
  const { api } = rig;
  const { images } = await api.call('node.get', { node: 'isolating' });
  if (images?.problem) throw new Error(`no worker can run images here: ${images.problem}`);

  const [registry, built] = await Promise.all([TestRegistry.start(), buildImage()]);
  const tag = await registry.push('app', built);
  const job = (way: string, image?: string): Input<'job.submit'> => ({
    command: ['/bin/true'],
    selector: `way=${way}`,
    image,
  });
  const ways = Object.entries({
    plain: job('open'),
    sandbox: job('isolating'),
    imageByDigest: job('isolating', `${registry.host}/app@${built.digest}`),
    imageByTag: job('isolating', tag),
  }).map(([name, input]) => ({ name, input, samplesMs: [] as number[] }));
  const figures: Figures = {};
  try {
    // In turn, since a shared machine's speed drifts. Each goes first as often, since a job tidies up after its end.
    for (let round = -WARM_UP_ROUNDS; round < ROUNDS; round++)
      for (const { input, samplesMs } of round % 2 ? ways : ways.toReversed()) {
        const tookMs = await timeMs(() => api.run(input));
        if (round >= 0) samplesMs.push(tookMs);
      }
    for (const { name, input, samplesMs } of ways) {
      figures[`start.${name}.p50.ms`] = percentile(samplesMs, 0.5);
      figures[`start.${name}.p99.ms`] = percentile(samplesMs, 0.99);
      Object.assign(
        figures,
        await rig.rate(`start.${name}`, ARRAY.array, () => api.run({ ...input, ...ARRAY })),
      );
    }
  } finally {
    await registry.close();
  }
  return figures;
}

export const start: Scenario = {
  summary:
    'What a sandbox and a cached image add to a job that runs /bin/true. Needs root, and the tools for images',
  optional: true,
  async run(rig) {
    await rig.cluster.addWorker('open', { labels: { way: 'open' } });
    return withIsolatingWorker(rig, 'isolating', { labels: { way: 'isolating' } }, () => measure(rig));
  },
};
