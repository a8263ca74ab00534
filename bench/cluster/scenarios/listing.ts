import type { Input } from '#contracts';
import { percentile, timeMs, type Figures } from '../figures.js';
import type { Scenario } from '../rig.js';

const TASKS = 200_000;
const SAMPLES = 21;

export const listing: Scenario = {
  summary: 'Pages of the tasks of an ended array of 200,000, of which three were cancelled',
  once: true,
  async run({ api, workers }) {
    await workers.grow(100, { cpu: 32 });
    const { job } = await api.call('job.submit', { command: ['true'], array: TASKS, hold: true });
    await api.call('job.cancel', { job, tasks: `3,${TASKS / 2},${TASKS - 1}` });
    await api.call('job.release', { job });
    while (!(await api.call('job.get', { job, waitMs: 30_000 })).endedAtMs);
    const page = (filter: Omit<Input<'task.list'>, 'job'>) => () => api.call('task.list', { job, ...filter });
    const queries = {
      first: page({ limit: 100 }),
      last: page({ limit: 100, after: TASKS - 101 }),
      thousand: page({ limit: 1000, after: TASKS / 2 }),
      three: page({ states: ['CANCELLED'] }),
      node: page({ limit: 100, node: 'node-50' }),
      why: () => api.call('why', { of: job }),
    };
    const figures: Figures = {};
    for (const [name, query] of Object.entries(queries)) {
      const samples: number[] = [];
      while (samples.length < SAMPLES) samples.push(await timeMs(query));
      figures[`listing.${name}.p50.ms`] = percentile(samples, 0.5);
    }
    return figures;
  },
};
