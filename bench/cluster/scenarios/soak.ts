import { setTimeout as sleep } from 'node:timers/promises';
import { SERVICE_NAMES } from '#local-cluster';
import { percentile, rounded, timeMs, type Figures } from '../figures.js';
import type { Rig, Scenario } from '../rig.js';

const WINDOWS = 6;
const WINDOW_MS = 5 * 60_000;
const TICK_MS = 100;

/** Each tick runs a job of 20 tasks, and creates and removes a group. Gives each job's time from submission to success. */
async function churn({ api }: Rig, window: number): Promise<number[]> {
  const ticks: Promise<number>[] = [];
  const startMs = performance.now();
  for (let tick = 0; tick < WINDOW_MS / TICK_MS; tick++) {
    await sleep(startMs + tick * TICK_MS - performance.now());
    const name = `g-${window}-${tick}`;
    const group = api
      .place({ name, strategy: 'STRICT_SPREAD', bundles: [{ cpu: 1, count: 2 }] })
      .then(() => api.call('group.remove', { group: name }));
    ticks.push(
      Promise.all([timeMs(() => api.run({ command: ['true'], array: 20 })), group]).then(
        ([tookMs]) => tookMs,
      ),
    );
  }
  return Promise.all(ticks);
}

export const soak: Scenario = {
  summary: '30 minutes of 200 tasks and 10 groups a second on 1,000 nodes, in windows of 5 minutes',
  once: true,
  optional: true,
  async run(rig) {
    await rig.workers.grow(1000, { cpu: 32 });
    const figures: Figures = {};
    for (let window = 1; window <= WINDOWS; window++) {
      const samples = await churn(rig, window);
      const memory = SERVICE_NAMES.map((name) => [`${name}.mb`, rig.memoryMb(name)] as const);
      const row = [
        ['p50.ms', percentile(samples, 0.5)],
        ['p99.ms', percentile(samples, 0.99)],
        ...memory,
      ] as const;
      console.error(row.map(([name, value]) => `${name} ${rounded(value)}`).join(', '));
      for (const [name, value] of row) figures[`soak.${window}.${name}`] = value;
    }
    return figures;
  },
};
