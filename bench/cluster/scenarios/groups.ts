import { inParallel, type Api } from '../api.js';
import { percentile, timeMs } from '../figures.js';
import type { Scenario } from '../rig.js';

const BATCH = 100;
const CUSTOM = { custom: 100_000 };

export const SMALL_BUNDLE = { resources: { custom: 0.001 } };

async function batches(api: Api, prefix: string, count: number): Promise<void> {
  for (let batch = 0; batch < count; batch++) {
    const nameOf = (index: number): string => `${prefix}-${batch}-${index}`;
    await inParallel(BATCH, BATCH, (index) => api.place({ name: nameOf(index), bundles: [SMALL_BUNDLE] }));
    await inParallel(BATCH, BATCH, (index) => api.call('group.remove', { group: nameOf(index) }));
  }
}

export const groups: Scenario = {
  summary: 'Create, await and remove one-bundle groups, 100 at a time',
  async run(rig) {
    await rig.workers.grow(1, { cpu: 2, custom: CUSTOM });
    await batches(rig.api, 'warm', 1);
    return rig.rate('groups', 100 * BATCH, () => batches(rig.api, 'timed', 100));
  },
};

export const spread: Scenario = {
  summary: 'One 4-bundle STRICT_SPREAD group at a time on 4 nodes, create to ready',
  async run({ api, workers }) {
    await workers.grow(4, { cpu: 1, custom: CUSTOM });
    const samples: number[] = [];
    for (let index = -5; index < 500; index++) {
      const name = `g${index}`;
      const tookMs = await timeMs(() =>
        api.place({ name, strategy: 'STRICT_SPREAD', bundles: [{ ...SMALL_BUNDLE, count: 4 }] }),
      );
      if (index >= 0) samples.push(tookMs);
      await api.call('group.remove', { group: name });
    }
    return { 'spread.p50.ms': percentile(samples, 0.5), 'spread.p99.ms': percentile(samples, 0.99) };
  },
};
